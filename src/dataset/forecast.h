/* --dry-run for a set of files. */
#ifndef TGEN_DATASET_FORECAST_H
#define TGEN_DATASET_FORECAST_H

#include "dataset/manifest.h"
#include "run/run.h"

/* Agreed. Tells the sizes, the shares and the free space, and touches no file. */
tgen_status tgen_dataset_forecast(const tgen_run *run, const tgen_manifest *wanted,
                                  tgen_error *err);

#endif
