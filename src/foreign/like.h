/* --like: the job that makes a random checkpoint with another one's names, shapes and types. */
#ifndef TGEN_FOREIGN_LIKE_H
#define TGEN_FOREIGN_LIKE_H

#include "base/error.h"

#include <jansson.h>

/* `path` is a checkpoint's folder, its index or one safetensors file, of which only headers are
 * read. Gives a new job document with `tensors`, `shards` and `side_files`, and appends to `notes`
 * what was left behind. */
tgen_status tgen_like_read(const char *path, json_t **job, json_t *notes, tgen_error *err);

#endif
