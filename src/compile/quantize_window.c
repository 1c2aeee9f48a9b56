/* Between the two passes: which blocks a box needs, and their scales. */
#include "base/size.h"
#include "compile/builder.h"
#include "kernels/steps/scaled.h"

#include <float.h>
#include <stdlib.h>

enum { MOST_ENTRIES = 1 << 20 }; /* of a table */

typedef struct {
    float scale, factor; /* the factor makes an element of a value */
} scaling;

float tgen_scale_by_rule(const tgen_target *target, tgen_scale_rule rule, float largest) {
    tgen_step step;
    step.format.type.max = rule == TGEN_SCALE_MX ? (float)tgen_largest_value(target->element) : 0;
    step.format.ceiling = target->ceiling;
    step.format.tensor_scale = target->tensor_scale;
    return (rule == TGEN_SCALE_MX ? tgen_mx_scale(&step, tgen_bits_f32(largest))
                                  : tgen_nv_scale(&step, tgen_bits_f32(largest)))
        .restore;
}

/* `narrow` is the scale's type, unless that is f32. A scale is never 0, nor a factor infinite. */
static scaling scaling_of(const tgen_quantizer *q, const tgen_minifloat *narrow, float largest) {
    if (q->type.scale_rule != TGEN_SCALE_RATIO) {
        float scale = tgen_scale_by_rule(&q->target, q->type.scale_rule, largest);
        return (scaling){scale, 1 / q->target.tensor_scale / scale};
    }
    if (largest == 0)
        return (scaling){1, 1};
    float inverse = fminf(1 / largest * q->max, FLT_MAX);
    float scale = q->arithmetic == TGEN_INVERTED ? 1 / inverse : largest / q->max;
    scale = narrow ? fmaxf(tgen_minifloat_snap(narrow, scale), narrow->tiny)
                   : fmaxf(scale, FLT_TRUE_MIN);
    return (scaling){scale, q->arithmetic == TGEN_DIVIDE       ? scale
                            : q->arithmetic == TGEN_RECIPROCAL ? fminf(1 / scale, FLT_MAX)
                                                               : inverse};
}

uint64_t tgen_quantizer_row(const tgen_quantizer *q, uint64_t block_row) {
    uint64_t each = tgen_ceil_div(q->rows, q->block_rows);
    return block_row / each * q->rows + block_row % each * q->block_rows;
}

static uint64_t block_row_of(const tgen_quantizer *q, uint64_t row) {
    return row / q->rows * tgen_ceil_div(q->rows, q->block_rows) + row % q->rows / q->block_rows;
}

/* The rows and columns of the whole array that a box reaches over, and how many rows it has. */
static tgen_window reach_of(const tgen_array *array, const tgen_box *box, uint64_t *rows) {
    int last = array->ndim - 1;
    uint64_t first = 0, final = 0, column = array->origin[last] + box->start[last];
    *rows = 1;
    for (int axis = 0; axis < last; axis++) {
        uint64_t start = array->origin[axis] + box->start[axis];
        first = first * array->whole[axis] + start;
        final = final * array->whole[axis] + start + box->count[axis] - 1;
        *rows *= box->count[axis];
    }
    return (tgen_window){first, final + 1, column, column + box->count[last]};
}

/* A matrix of scales has this many rows before it is padded. */
static uint64_t unpadded_rows(const tgen_tensor *tensor) {
    return tensor->ndim == 1
               ? 1
               : tgen_ceil_div(tensor->dims[tensor->ndim - 2], tensor->quantizer->block_rows);
}

/* A swizzled box needs whole bands of 128 rows. */
static bool widen_to_bands(const tgen_array *array, tgen_window *window) {
    const tgen_quantizer *q = array->tensor->quantizer;
    uint64_t padded = array->whole[array->ndim - 2], rows = unpadded_rows(array->tensor);
    uint64_t matrix = window->first_row / padded, top = matrix * padded;
    uint64_t first = (window->first_row - top) / TGEN_SWIZZLE_ROWS * TGEN_SWIZZLE_ROWS;
    uint64_t end = tgen_ceil_div(window->end_row - top, TGEN_SWIZZLE_ROWS) * TGEN_SWIZZLE_ROWS;
    *window = (tgen_window){matrix * rows + first, matrix * rows + tgen_min(end, rows), 0,
                            tgen_ceil_div(q->columns, q->block_columns)};
    return end <= padded &&
           (end - first == TGEN_SWIZZLE_ROWS || tgen_window_blocks(window) <= MOST_ENTRIES);
}

bool tgen_window_of(const tgen_array *array, const tgen_box *box, tgen_window *window) {
    const tgen_quantizer *q = array->tensor->quantizer;
    uint64_t rows, each = q->target.element->bits == 4 && !q->target.wider ? 2 : 1;
    tgen_window reach = *window = reach_of(array, box, &rows);
    bool gaps = reach.end_row - reach.first_row != rows;
    if (array != array->tensor->arrays)
        return !gaps && tgen_window_blocks(window) <= MOST_ENTRIES &&
               (!q->swizzled || widen_to_bands(array, window));
    *window =
        (tgen_window){block_row_of(q, reach.first_row), block_row_of(q, reach.end_row - 1) + 1,
                      reach.first_column * each / q->block_columns,
                      tgen_ceil_div(reach.end_column * each, q->block_columns)};
    return (!gaps || window->end_row - window->first_row == 1) &&
           reach.first_row / q->rows == (reach.end_row - 1) / q->rows &&
           tgen_window_blocks(window) <= MOST_ENTRIES;
}

/* Turns a place among the swizzled scales into its block's. False for padding. A tile of 128 rows
 * and 4 columns is 512 items, in which row r and column c is at r % 32 * 16 + r / 32 * 4 + c. */
static bool unswizzle(const tgen_array *array, uint64_t *row, uint64_t *column) {
    const tgen_quantizer *q = array->tensor->quantizer;
    uint64_t padded = array->whole[array->ndim - 2], rows = unpadded_rows(array->tensor);
    uint64_t item = *row % TGEN_SWIZZLE_ROWS * array->whole[array->ndim - 1] + *column;
    uint64_t down = *row % padded - *row % TGEN_SWIZZLE_ROWS + item % 512 / 16 + item % 16 / 4 * 32;
    *column = item / 512 * TGEN_SWIZZLE_COLUMNS + item % 4;
    *row = *row / padded * rows + down;
    return down < rows && *column * q->block_columns < q->columns;
}

typedef struct {
    const tgen_array *array;
    const tgen_window *known;
    const float *largest;
} findings;

/* `grid` is in blocks, or for the array of scales in its items. */
static float *tabulate(const findings *found, const tgen_window *grid, bool factors) {
    const tgen_tensor *tensor = found->array->tensor;
    const tgen_quantizer *q = tensor->quantizer;
    const tgen_window *known = found->known;
    bool swizzled = q->swizzled && found->array != tensor->arrays, narrows = q->scale->bits == 16;
    tgen_minifloat narrow = narrows ? tgen_minifloat_of(q->scale, true) : (tgen_minifloat){0};
    float *table = calloc(tgen_window_blocks(grid), sizeof *table), *entry = table;
    for (uint64_t r = grid->first_row; table && r < grid->end_row; r++)
        for (uint64_t c = grid->first_column; c < grid->end_column; c++, entry++) {
            uint64_t row = r, column = c;
            if (swizzled && !unswizzle(found->array, &row, &column))
                continue;
            uint64_t at = (row - known->first_row) * (known->end_column - known->first_column) +
                          column - known->first_column;
            scaling s = scaling_of(q, narrows ? &narrow : NULL, found->largest[at]);
            *entry = factors ? s.factor : s.scale;
        }
    return table;
}

static tgen_window_axis axis_of(uint64_t first, uint64_t blocks, uint64_t length) {
    return (tgen_window_axis){first, (blocks - 1) * length, 1 / (double)length};
}

tgen_status tgen_window_aim(const tgen_array *array, const tgen_box *box, const tgen_window *known,
                            const float *largest, tgen_program *program, tgen_error *err) {
    const tgen_quantizer *q = array->tensor->quantizer;
    bool codes = array == array->tensor->arrays, factors = codes;
    tgen_window grid = reach_of(array, box, &(uint64_t){0});
    if (codes)
        tgen_window_of(array, box, &grid);
    uint64_t down = grid.end_row - grid.first_row, across = grid.end_column - grid.first_column;
    for (tgen_step *step = program->steps; step < program->steps + program->count; step++) {
        if (step->op != TGEN_OP_by_block && step->op != TGEN_OP_by_block_16)
            continue;
        float *table = tabulate(&(findings){array, known, largest}, &grid, factors);
        if (!table)
            return tgen_no_memory(err);
        free((void *)step->table);
        step->table = table;
        step->table_bytes = down * across * sizeof *table;
        step->window.blocks = (uint32_t)across;
        step->window.width = codes ? q->columns : array->whole[array->ndim - 1];
        step->window.rows =
            codes ? axis_of(tgen_quantizer_row(q, grid.first_row), down, q->block_rows)
                  : axis_of(grid.first_row, down, 1);
        uint64_t length = codes ? q->block_columns : 1;
        step->window.columns = axis_of(grid.first_column * length, across, length);
        bool divides =
            factors && q->type.scale_rule == TGEN_SCALE_RATIO && q->arithmetic == TGEN_DIVIDE;
        step->window.divides = divides ? UINT32_MAX : 0;
        factors = false; /* a second such step restores the values */
    }
    return TGEN_OK;
}
