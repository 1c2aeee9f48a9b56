#include "base/stretch.h"

#include "base/size.h"
#include "base/values.h"

#include <stdlib.h>

tgen_stretch tgen_stretch_whole(int ndim, const uint64_t *shape) {
    tgen_stretch stretch = {.ndim = ndim};
    for (int axis = 0; axis < ndim; axis++)
        stretch.block.count[axis] = shape[axis];
    stretch.end = tgen_box_volume(ndim, &stretch.block);
    return stretch;
}

uint64_t tgen_box_volume(int ndim, const tgen_box *box) {
    uint64_t volume = 1;
    for (int axis = 0; axis < ndim; axis++)
        volume *= box->count[axis];
    return volume;
}

tgen_stretch tgen_stretch_of_box(int ndim, const tgen_box *box) {
    return (tgen_stretch){.ndim = ndim, .block = *box, .end = tgen_box_volume(ndim, box)};
}

bool tgen_stretch_cut(tgen_stretch *stretch, uint64_t limit, tgen_box *box) {
    if (stretch->begin >= stretch->end)
        return false;
    /* From the last axis outwards, the box grows for as long as it covers each axis whole. */
    uint64_t room = tgen_min(limit, stretch->end - stretch->begin), place = stretch->begin,
             volume = 1;
    for (int axis = stretch->ndim - 1; axis >= 0; axis--) {
        uint64_t length = tgen_max(stretch->block.count[axis], 1), index = place % length;
        uint64_t count = tgen_min(room, length - index);
        box->start[axis] = stretch->block.start[axis] + index;
        box->count[axis] = count;
        volume *= count;
        place /= length;
        room = count == length ? room / length : 1;
    }
    stretch->begin += volume;
    return true;
}

tgen_runs tgen_runs_of(const tgen_array *array, const tgen_box *box) {
    tgen_runs runs = {.outer = array->ndim, .size = array->item_bytes, .count = 1};
    uint64_t stride = array->item_bytes;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        runs.stride[axis] = stride;
        runs.first += box->start[axis] * stride;
        if (runs.size == stride) {
            runs.size *= box->count[axis];
            runs.outer = axis;
        } else {
            runs.count *= box->count[axis];
        }
        stride *= array->shape[axis];
    }
    if (runs.size == 0)
        runs.count = 0;
    return runs;
}

uint64_t tgen_run_offset(const tgen_runs *runs, const tgen_box *box, uint64_t index) {
    uint64_t offset = runs->first;
    for (int axis = runs->outer - 1; axis >= 0; axis--) {
        offset += index % box->count[axis] * runs->stride[axis];
        index /= box->count[axis];
    }
    return offset;
}

json_t *tgen_stretch_to_json(const tgen_stretch *stretch) {
    return json_pack("[oooo]", tgen_counts_to_json(stretch->block.start, stretch->ndim),
                     tgen_counts_to_json(stretch->block.count, stretch->ndim),
                     tgen_count_to_json(stretch->begin), tgen_count_to_json(stretch->end));
}

static bool stretch_from_json(const json_t *item, int ndim, const uint64_t *shape,
                              tgen_stretch *stretch) {
    tgen_box *block = &stretch->block;
    stretch->ndim = ndim;
    bool valid = tgen_counts_from_json(json_array_get(item, 0), ndim, block->start) &&
                 tgen_counts_from_json(json_array_get(item, 1), ndim, block->count) &&
                 tgen_count_from_json(json_array_get(item, 2), &stretch->begin) &&
                 tgen_count_from_json(json_array_get(item, 3), &stretch->end);
    for (int axis = 0; valid && axis < ndim; axis++)
        valid = block->start[axis] <= shape[axis] &&
                block->count[axis] <= shape[axis] - block->start[axis];
    return valid && stretch->begin <= stretch->end && stretch->end <= tgen_box_volume(ndim, block);
}

bool tgen_stretches_from_json(const json_t *list, int ndim, const uint64_t *shape,
                              tgen_stretches *stretches) {
    stretches->count = json_array_size(list);
    stretches->items = calloc(stretches->count + 1, sizeof *stretches->items);
    bool valid = stretches->items && json_is_array(list);
    for (size_t i = 0; valid && i < stretches->count; i++)
        valid = stretch_from_json(json_array_get(list, i), ndim, shape, &stretches->items[i]);
    if (!valid) {
        free(stretches->items);
        *stretches = (tgen_stretches){0};
    }
    return valid;
}

tgen_box tgen_box_of_block(const tgen_array *array, const uint64_t *start, const uint64_t *count) {
    tgen_box box = {0};
    for (int axis = 0; axis < array->ndim; axis++) {
        box.start[axis] = start ? start[axis] : 0;
        box.count[axis] = count ? count[axis] : array->shape[axis];
    }
    return box;
}

tgen_box tgen_box_of_element(const tgen_array *array, uint64_t element) {
    tgen_stretch stretch = tgen_stretch_whole(array->ndim, array->shape);
    tgen_box box = {0};
    stretch.begin = element;
    tgen_stretch_cut(&stretch, 1, &box);
    return box;
}
