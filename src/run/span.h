/* A run of cells in a block, in row-major order, and the boxes that it cuts into. */
#ifndef TGEN_RUN_SPAN_H
#define TGEN_RUN_SPAN_H

#include "base/array.h"

#include <jansson.h>

enum { TGEN_WIDEST_ITEM = 16 }; /* bytes */

typedef struct {
    int ndim;
    tgen_box block;
    uint64_t begin, end; /* counted within the block */
} tgen_span;

typedef struct {
    tgen_span *items;
    size_t count;
} tgen_spans;

/* All of a block of this shape. */
tgen_span tgen_span_whole(int ndim, const uint64_t *shape);

/* All of this block. */
tgen_span tgen_span_of_box(int ndim, const tgen_box *box);

uint64_t tgen_box_volume(int ndim, const tgen_box *box);

/* Whether two boxes share any cells, and if so which. */
bool tgen_boxes_meet(int ndim, const tgen_box *a, const tgen_box *b, tgen_box *shared);

/* Takes from the span's front the largest box of at most `limit` cells. False once it is empty. */
bool tgen_span_cut(tgen_span *span, uint64_t limit, tgen_box *box);

/* [[start...], [count...], begin, end]. NULL when memory runs out. */
json_t *tgen_span_to_json(const tgen_span *span);

/* Reads a list of those, which is untrusted: false unless all lie within `shape`. Caller frees. */
bool tgen_spans_from_json(const json_t *list, int ndim, const uint64_t *shape, tgen_spans *spans);

/* A list of counts, and back. Each is a number, or a text from 2^63 on. */
json_t *tgen_counts_to_json(const uint64_t *counts, int count);
json_t *tgen_count_to_json(uint64_t count);
bool tgen_counts_from_json(const json_t *list, int count, uint64_t *counts);
bool tgen_count_from_json(const json_t *value, uint64_t *count);

#endif
