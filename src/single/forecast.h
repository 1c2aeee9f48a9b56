/* --dry-run for one output. Its time does not grow with the number of ranks. */
#ifndef TGEN_SINGLE_FORECAST_H
#define TGEN_SINGLE_FORECAST_H

#include "run/run.h"
#include "run/work.h"

/* Adds the shares, the tensors and the plan to the report, and prints them in short if `prints`. */
void tgen_forecast_work(const tgen_run *run, const tgen_recipe *recipe, const tgen_work *work,
                        json_t *report, bool prints);

#endif
