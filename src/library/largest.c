#include "base/size.h"
#include "library/device.h"

#include <stdlib.h>

enum { BATCH = 1 << 18 };

static void forget(tgen_largest *found) {
    json_decref(found->settings);
    free(found->values);
    *found = (tgen_largest){.batch = found->batch};
}

void tgen_largest_free(tgen_context *context) {
    forget(&context->largest);
    if (context->largest.batch)
        tgen_context_release(context, context->largest.batch);
}

static bool holds(const tgen_largest *found, const tgen_tensor *tensor, const tgen_window *window) {
    const tgen_window *known = &found->window;
    return found->settings == tensor->resolved && found->tensor == tensor &&
           found->revision == tensor->revision && known->first_row <= window->first_row &&
           known->end_row >= window->end_row && known->first_column <= window->first_column &&
           known->end_column >= window->end_column;
}

/* Takes in granules [first, end) of one row, counted from the window's edge, `each` to a block. */
static void reduce(const float *granules, uint64_t first, uint64_t end, uint64_t each, float *row) {
    for (uint64_t block = first / each; first < end; block++) {
        uint64_t count = tgen_min((block + 1) * each, end) - first;
        int32_t most = (int32_t)tgen_bits_f32(row[block]); /* magnitudes order as their bits do */
        for (uint64_t i = 0; i < count; i++) {
            int32_t bits = (int32_t)(tgen_bits_f32(granules[i]) & ~TGEN_SIGN_F32);
            most = bits > most ? bits : most;
        }
        row[block] = tgen_as_f32((uint32_t)most);
        granules += count;
        first += count;
    }
}

/* `count` granules from `first` on, in each of `rows` rows that are `stride` apart. */
static tgen_span span_of(uint64_t first, uint64_t count, uint64_t rows, uint64_t stride,
                         uint64_t tile_bytes) {
    enum { SIZE = sizeof(float) };
    if (count == stride || rows == 1)
        return tgen_span_of_bytes(first * SIZE, rows * count * SIZE);
    bool dense = (stride - count) * SIZE < tile_bytes;
    tgen_placement place = {first * SIZE, dense ? stride * SIZE : 0, dense ? 0 : stride * SIZE};
    return (tgen_span){count * SIZE, dense ? rows : 1, dense ? 1 : rows, place, place};
}

static tgen_status search(tgen_context *context, const tgen_quantizer *q, tgen_error *err) {
    const tgen_largest *found = &context->largest;
    const tgen_window *window = &found->window;
    uint64_t stride = q->columns / q->granule, each = q->block_columns / q->granule;
    uint64_t left = window->first_column * each;
    uint64_t width = tgen_min(window->end_column * each, stride) - left;
    uint64_t count = tgen_min(width, BATCH), bottom = tgen_quantizer_row(q, window->end_row);
    uint64_t tile_bytes = tgen_program_tile_bytes(&context->program), block_row = window->first_row;
    float *values = found->values;
    for (uint64_t row = tgen_quantizer_row(q, block_row); row < bottom; row += BATCH / count)
        for (uint64_t first = 0; first < width; first += count) {
            uint64_t rows = tgen_min(bottom - row, BATCH / count),
                     n = tgen_min(count, width - first);
            tgen_span span = span_of(row * stride + left + first, n, rows, stride, tile_bytes);
            tgen_status status = tgen_context_run(context, &span, found->batch, NULL, err);
            if (status != TGEN_OK)
                return status;
            for (uint64_t i = 0; i < rows; i++) {
                if (row + i == tgen_quantizer_row(q, block_row + 1)) {
                    block_row++;
                    values += window->end_column - window->first_column;
                }
                reduce(found->batch + i * n, first, first + n, each, values);
            }
        }
    return TGEN_OK;
}

static tgen_status find(tgen_context *context, const tgen_tensor *tensor, const tgen_window *window,
                        tgen_error *err) {
    tgen_largest *found = &context->largest;
    const tgen_quantizer *q = tensor->quantizer;
    forget(found);
    found->window = *window;
    found->values = calloc(tgen_window_blocks(window), sizeof *found->values);
    if (!found->batch)
        found->batch = tgen_context_alloc(context, BATCH * sizeof *found->batch);
    if (!found->values || !found->batch)
        return tgen_no_memory(err);
    bool empty = false;
    for (int axis = 0; axis < tensor->ndim; axis++)
        empty |= tensor->dims[axis] == 0;
    tgen_status status = TGEN_OK;
    if (q->largest >= 0)
        *found->values = q->largest;
    else if (!empty && (status = tgen_context_load(context, tensor->arrays, TGEN_GOAL_LARGEST,
                                                   err)) == TGEN_OK)
        status = search(context, q, err);
    if (status != TGEN_OK)
        return status;
    found->settings = json_incref(tensor->resolved);
    found->tensor = tensor;
    found->revision = tensor->revision;
    return TGEN_OK;
}

tgen_status tgen_largest_aim(tgen_context *context, const tgen_array *array, const tgen_box *box,
                             const tgen_window *window, tgen_error *err) {
    const tgen_largest *found = &context->largest;
    tgen_status status =
        holds(found, array->tensor, window) ? TGEN_OK : find(context, array->tensor, window, err);
    if (status == TGEN_OK)
        status = tgen_context_load(context, array, TGEN_GOAL_STORED, err);
    if (status == TGEN_OK)
        status = tgen_window_aim(array, box, &found->window, found->values, &context->program, err);
    if (status == TGEN_OK && context->gpu)
        tgen_gpu_load(context->gpu, &context->program);
    return status;
}

tgen_status tgen_context_largest(tgen_context *context, const tgen_tensor *tensor, uint64_t share,
                                 uint64_t shares, float *largest, tgen_error *err) {
    uint64_t blocks = 1;
    for (int axis = 0; axis < tensor->ndim; axis++)
        blocks *= tensor->dims[axis];
    blocks /= tensor->quantizer ? tensor->quantizer->granule : (uint64_t)tensor->dtype->block;
    uint64_t at = tgen_share_start(blocks, shares, share);
    uint64_t end = tgen_share_start(blocks, shares, share + 1);
    float *batch = tgen_context_alloc(context, tgen_min(end - at, BATCH) * sizeof *batch);
    tgen_status status = batch ? tgen_context_load(context, tensor->arrays, TGEN_GOAL_LARGEST, err)
                               : tgen_no_memory(err);
    uint32_t most = 0; /* magnitudes order as their bits do */
    for (; at < end && status == TGEN_OK; at += BATCH) {
        uint64_t count = tgen_min(end - at, BATCH);
        tgen_span span = tgen_span_of_bytes(at * sizeof *batch, count * sizeof *batch);
        status = tgen_context_run(context, &span, batch, NULL, err);
        for (uint64_t i = 0; i < count; i++)
            most = tgen_max_u32(most, tgen_bits_f32(batch[i]) & ~TGEN_SIGN_F32);
    }
    *largest = tgen_as_f32(most);
    tgen_context_release(context, batch);
    return status;
}
