/* What reading a set's description and answering questions about it share. */
#ifndef TGEN_RECIPE_FILESET_INNER_H
#define TGEN_RECIPE_FILESET_INNER_H

#include "recipe/fileset.h"
#include "recipe/names.h"

enum { TGEN_MAX_SPLITS = 16, TGEN_MAX_SPLIT_NAME = 64, TGEN_MAX_DRAWS = 8 };
enum { TGEN_FILESET_FORMATS = 5 };

extern const char *const tgen_fileset_formats[TGEN_FILESET_FORMATS + 1]; /* then NULL */

typedef struct {
    const char *name; /* "" in a set with no splits */
    uint64_t count;
} tgen_split;

/* A length that each file draws for itself. */
typedef struct {
    const char *name;
    double mean, std;
    uint64_t min, max, multiple; /* `min` and `max` are multiples */
} tgen_draw;

/* An array's bytes are `unit` times, for each drawn axis, that axis's length in multiples. */
typedef struct {
    uint64_t unit;
    uint8_t axes[TGEN_MAX_DRAWS]; /* how many follow each draw */
} tgen_array_size;

/* Its strings lie in the JSON of the recipe that owns it. */
struct tgen_fileset {
    const char *format, *pattern;
    uint64_t count, subfolders, seed;
    int split_count, draw_count;
    tgen_split splits[TGEN_MAX_SPLITS];
    tgen_draw draws[TGEN_MAX_DRAWS];
    json_t *tensors; /* borrowed: name -> settings, with drawn axes by name */
    size_t array_count;
    tgen_array_size *sizes;
};

/* A file's name. Fails for a bad pattern, and then for every index alike. */
tgen_status tgen_fileset_name(const tgen_fileset *files, const tgen_split *split, uint64_t index,
                              tgen_name *name, tgen_error *err);

/* A new object of each draw's name and length. */
json_t *tgen_fileset_draws(const tgen_fileset *files, const uint64_t *lengths);

/* Reads a job's `files` section. A failure is left in `params`. */
void tgen_fileset_read(tgen_fileset *files, tgen_params *params);

#endif
