/* What a job says of a folder of safetensors shards: the split, and the small files beside them. */
#ifndef TGEN_RECIPE_SHARDS_H
#define TGEN_RECIPE_SHARDS_H

#include "recipe/job.h"

#define TGEN_SHARD_INDEX "model.safetensors.index.json"

enum { TGEN_MAX_SHARDS = 99999, TGEN_MAX_SIDE_FILES = 256, TGEN_MAX_SIDE_BYTES = 16 << 20 };

/* Reads `max_shard_size`, `shards` and `side_files` from the top of a job. Gives a new object of
 * those that apply, resolved. */
json_t *tgen_shards_read(const tgen_job *job, tgen_params *top);

/* Refuses a split that is not of the job's tensors, once those are known. */
tgen_status tgen_shards_check(const tgen_job *job, tgen_error *err);

/* Whether the recipe has any of those keys. */
bool tgen_recipe_is_sharded(const tgen_recipe *recipe);

/* The first side file, else "max_shard_size" if the recipe has that, else NULL. */
const char *tgen_recipe_folder_part(const tgen_recipe *recipe);

/* A new object: each shard's file name, and how many tensors it holds. NULL without memory. */
json_t *tgen_recipe_shards(const tgen_recipe *recipe);

#endif
