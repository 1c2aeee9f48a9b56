/* A set of files that one job describes. Every answer depends on the recipe and the file's number
 * alone, and costs the same for any number, so no list of the files is ever held.
 *
 * The recipe of a set has `files`, and no tensors, arrays or bytes of its own. */
#ifndef TGEN_RECIPE_FILESET_H
#define TGEN_RECIPE_FILESET_H

#include "recipe/recipe.h"

typedef struct tgen_fileset tgen_fileset;

/* Relative to the set's folder. No component is empty or starts with a dot, and no two files or
 * folders of a set share a path. A file's name holds a digit, and has at most 200 bytes. */
typedef struct {
    char text[512];
} tgen_file_path;

/* Files are numbered from 0, through each split in turn. */
uint64_t tgen_fileset_count(const tgen_fileset *files);

/* "hdf5", "npz", "npy", "safetensors" or "raw". A file of npy or raw has exactly one array. */
const char *tgen_fileset_format(const tgen_fileset *files);

/* The folders to create, empty ones too, each after its parent. The set's own is not among them. */
uint64_t tgen_fileset_folder_count(const tgen_fileset *files);
tgen_file_path tgen_fileset_folder(const tgen_fileset *files, uint64_t folder);

tgen_file_path tgen_fileset_path(const tgen_fileset *files, uint64_t file);

/* Whether some file of the set has this path. */
bool tgen_fileset_holds(const tgen_fileset *files, const char *path);

/* The `bytes` of the recipes of `count` files from `first` on. Batches of thousands are cheapest.
 * The sum over the whole set is at most TGEN_MAX_BYTES. */
void tgen_fileset_bytes(const tgen_fileset *files, uint64_t first, size_t count, uint64_t *bytes);

/* One file's own, ordinary recipe: its drawn dims filled in, and "#FILE" after each key. No scale
 * in it is pending. Free it with tgen_recipe_free. */
tgen_status tgen_fileset_recipe(const tgen_fileset *files, uint64_t file, tgen_recipe **recipe,
                                tgen_error *err);

#endif
