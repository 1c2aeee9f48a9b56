/* --dry-run for a set of files. */
#ifndef TGEN_DATASET_FORECAST_H
#define TGEN_DATASET_FORECAST_H

#include "dataset/member.h"

/* Adds the sizes and the shares to the report, and prints them if `prints`. `member` is at the
 * first file. The sizes of very many files are estimated from a sample. */
tgen_status tgen_set_forecast(const tgen_member *member, tgen_manifest *wanted, tgen_deal deal,
                              json_t *report, bool prints, tgen_error *err);

#endif
