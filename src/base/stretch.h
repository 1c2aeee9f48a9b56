/* A run of cells in a block, in row-major order, and the boxes that it cuts into. */
#ifndef TGEN_BASE_STRETCH_H
#define TGEN_BASE_STRETCH_H

#include "base/array.h"

#include <jansson.h>

enum { TGEN_WIDEST_ITEM = 16 }; /* bytes */

typedef struct {
    int ndim;
    tgen_box block;
    uint64_t begin, end; /* counted within the block */
} tgen_stretch;

typedef struct {
    tgen_stretch *items;
    size_t count;
} tgen_stretches;

/* All of a block of this shape. */
tgen_stretch tgen_stretch_whole(int ndim, const uint64_t *shape);

/* All of this block. */
tgen_stretch tgen_stretch_of_box(int ndim, const tgen_box *box);

uint64_t tgen_box_volume(int ndim, const tgen_box *box);

/* A block as libtgen's callers give it: NULL stands for all of the array. */
tgen_box tgen_box_of_block(const tgen_array *array, const uint64_t *start, const uint64_t *count);

/* The box of one element, by its number in row-major order. */
tgen_box tgen_box_of_element(const tgen_array *array, uint64_t element);

/* Takes from the stretch's front the largest box of at most `limit` cells. False once it is empty.
 */
bool tgen_stretch_cut(tgen_stretch *stretch, uint64_t limit, tgen_box *box);

/* The contiguous runs of a box in its array's bytes: one for each index of the `outer` axes. */
typedef struct {
    int outer;
    uint64_t stride[TGEN_MAX_AXES]; /* in bytes */
    uint64_t first;                 /* where the first run begins */
    uint64_t size, count;
} tgen_runs;

tgen_runs tgen_runs_of(const tgen_array *array, const tgen_box *box);
uint64_t tgen_run_offset(const tgen_runs *runs, const tgen_box *box, uint64_t index);

/* [[start...], [count...], begin, end]. NULL when memory runs out. */
json_t *tgen_stretch_to_json(const tgen_stretch *stretch);

/* Reads a list of those, which is untrusted: false unless all lie within `shape`. Caller frees. */
bool tgen_stretches_from_json(const json_t *list, int ndim, const uint64_t *shape,
                              tgen_stretches *stretches);

#endif
