/* Datasets: a folder that holds a set of files, and the manifest that says it is whole. */
#ifndef TGEN_DATASET_DATASET_H
#define TGEN_DATASET_DATASET_H

#include "run/run.h"

/* Agreed. All of the command `generate` for a recipe that has `files`: it checks the options, opens
 * the device, and prints the summary and the report. */
tgen_status tgen_dataset_generate(tgen_run *run, const tgen_recipe *recipe, tgen_error *err);

/* Agreed. Whether `path` is a folder with a manifest, finished or not. */
bool tgen_dataset_found(const tgen_run *run, const char *path);

/* Agreed. All of the command `verify` for such a folder, in the same way. */
tgen_status tgen_dataset_verify(tgen_run *run, tgen_error *err);

#endif
