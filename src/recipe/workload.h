/* DLIO's workload files, which become ordinary jobs. */
#ifndef TGEN_RECIPE_WORKLOAD_H
#define TGEN_RECIPE_WORKLOAD_H

#include "recipe/job.h"

/* If the job's document is a workload, puts in its place the job that makes its dataset. That uses
 * up the request's params and format. */
tgen_status tgen_workload_translate(tgen_job *job, tgen_error *err);

/* Applies --set, in Hydra's spellings, to a workload. `sections` ends with NULL. */
tgen_status tgen_workload_override(json_t *workload, const tgen_request *request,
                                   const char *const *sections, tgen_error *err);

#endif
