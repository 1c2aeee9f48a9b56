/* Datasets: a folder that holds a set of files, and the manifest that says it is whole. */
#ifndef TGEN_DATASET_DATASET_H
#define TGEN_DATASET_DATASET_H

#include "run/target.h"

extern const tgen_generate_kind tgen_dataset_generate;
extern const tgen_verify_kind tgen_dataset_verify;

/* Agreed. Whether `path` is a folder with a manifest, finished or not. */
bool tgen_dataset_found(const tgen_run *run, const char *path);

#endif
