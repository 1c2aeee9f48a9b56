/* What a job does for RoPE beyond one tensor's settings. */
#ifndef TGEN_RECIPE_ROPE_JOB_H
#define TGEN_RECIPE_ROPE_JOB_H

#include "recipe/job.h"
#include "recipe/rope/config.h"

/* Where the param that `params_from` names is a model's config, gives the job's other params the
 * config's values, but for those of --set. */
tgen_status tgen_rope_fill_params(tgen_job *job, tgen_error *err);

/* Refuses a table, with the keys `dist`, that has more positions than the config describes. */
void tgen_rope_check_length(const tgen_rope_config *config, json_t *dist, const tgen_tensor *tensor,
                            tgen_params *params);

/* Tells, once for a job, which way a tensor of three axes is rotated when `axis` is left out. */
void tgen_rope_notice_axis(json_t *notes, const tgen_tensor *tensor, tgen_params *params);

#endif
