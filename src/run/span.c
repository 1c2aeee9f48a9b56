#include "run/span.h"

#include "base/size.h"
#include "base/text.h"

#include <stdlib.h>

tgen_span tgen_span_whole(int ndim, const uint64_t *shape) {
    tgen_span span = {.ndim = ndim};
    for (int axis = 0; axis < ndim; axis++)
        span.block.count[axis] = shape[axis];
    span.end = tgen_box_volume(ndim, &span.block);
    return span;
}

uint64_t tgen_box_volume(int ndim, const tgen_box *box) {
    uint64_t volume = 1;
    for (int axis = 0; axis < ndim; axis++)
        volume *= box->count[axis];
    return volume;
}

tgen_span tgen_span_of_box(int ndim, const tgen_box *box) {
    return (tgen_span){.ndim = ndim, .block = *box, .end = tgen_box_volume(ndim, box)};
}

bool tgen_boxes_meet(int ndim, const tgen_box *a, const tgen_box *b, tgen_box *shared) {
    for (int axis = 0; axis < ndim; axis++) {
        uint64_t begin = tgen_max(a->start[axis], b->start[axis]);
        uint64_t end = tgen_min(a->start[axis] + a->count[axis], b->start[axis] + b->count[axis]);
        if (begin >= end)
            return false;
        shared->start[axis] = begin;
        shared->count[axis] = end - begin;
    }
    return true;
}

bool tgen_span_cut(tgen_span *span, uint64_t limit, tgen_box *box) {
    if (span->begin >= span->end)
        return false;
    /* From the last axis outwards, the box grows for as long as it covers each axis whole. */
    uint64_t room = tgen_min(limit, span->end - span->begin), place = span->begin, volume = 1;
    for (int axis = span->ndim - 1; axis >= 0; axis--) {
        uint64_t length = span->block.count[axis], index = place % length;
        uint64_t count = tgen_min(room, length - index);
        box->start[axis] = span->block.start[axis] + index;
        box->count[axis] = count;
        volume *= count;
        place /= length;
        room = count == length ? room / length : 1;
    }
    span->begin += volume;
    return true;
}

json_t *tgen_count_to_json(uint64_t count) {
    return count <= INT64_MAX ? json_integer((json_int_t)count)
                              : json_string(tgen_text_of_int(count).text);
}

bool tgen_count_from_json(const json_t *value, uint64_t *count) {
    if (json_is_string(value))
        return tgen_text_count(json_string_value(value), 0, UINT64_MAX, count, NULL) == TGEN_OK;
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

json_t *tgen_counts_to_json(const uint64_t *counts, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, tgen_count_to_json(counts[i]));
    return list;
}

bool tgen_counts_from_json(const json_t *list, int count, uint64_t *counts) {
    bool valid = json_is_array(list) && json_array_size(list) == (size_t)count;
    for (int i = 0; valid && i < count; i++)
        valid = tgen_count_from_json(json_array_get(list, (size_t)i), &counts[i]);
    return valid;
}

json_t *tgen_span_to_json(const tgen_span *span) {
    return json_pack("[oooo]", tgen_counts_to_json(span->block.start, span->ndim),
                     tgen_counts_to_json(span->block.count, span->ndim),
                     tgen_count_to_json(span->begin), tgen_count_to_json(span->end));
}

static bool span_from_json(const json_t *item, int ndim, const uint64_t *shape, tgen_span *span) {
    tgen_box *block = &span->block;
    span->ndim = ndim;
    bool valid = tgen_counts_from_json(json_array_get(item, 0), ndim, block->start) &&
                 tgen_counts_from_json(json_array_get(item, 1), ndim, block->count) &&
                 tgen_count_from_json(json_array_get(item, 2), &span->begin) &&
                 tgen_count_from_json(json_array_get(item, 3), &span->end);
    for (int axis = 0; valid && axis < ndim; axis++)
        valid = block->start[axis] <= shape[axis] &&
                block->count[axis] <= shape[axis] - block->start[axis];
    return valid && span->begin <= span->end && span->end <= tgen_box_volume(ndim, block);
}

bool tgen_spans_from_json(const json_t *list, int ndim, const uint64_t *shape, tgen_spans *spans) {
    spans->count = json_array_size(list);
    spans->items = calloc(spans->count + 1, sizeof *spans->items);
    bool valid = spans->items && json_is_array(list);
    for (size_t i = 0; valid && i < spans->count; i++)
        valid = span_from_json(json_array_get(list, i), ndim, shape, &spans->items[i]);
    if (!valid) {
        free(spans->items);
        *spans = (tgen_spans){0};
    }
    return valid;
}
