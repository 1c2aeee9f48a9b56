/* --like: the job that makes a random checkpoint with another one's names, shapes and types. */
#ifndef TGEN_FOREIGN_LIKE_H
#define TGEN_FOREIGN_LIKE_H

#include "recipe/recipe.h"

/* As tgen_recipe_build, with the tensors, split and side files of the checkpoint at `path`: its
 * folder, its index or one safetensors file. Only their headers are read. `output`, which may
 * be NULL, is refused if it is that folder or one of those files. */
tgen_status tgen_like_build(const char *path, const char *output, const tgen_request *request,
                            tgen_recipe **recipe, tgen_error *err);

#endif
