/* `quantize`: a tensor's stored values, cut into blocks that each have a scale.
 *
 * A block may reach far beyond the elements that a back end holds at once. So a box of such an
 * array takes two passes: one finds the largest magnitudes in the box's window of blocks, and the
 * other has their scales as a table. */
#ifndef TGEN_COMPILE_QUANTIZE_H
#define TGEN_COMPILE_QUANTIZE_H

#include "compile/compile.h"
#include "compile/target.h"

enum { TGEN_SWIZZLE_ROWS = 128, TGEN_SWIZZLE_COLUMNS = 4 };

/* How an element is made of a value x, with s = largest / max as the scale. */
typedef enum {
    TGEN_DIVIDE,     /* x / s */
    TGEN_RECIPROCAL, /* x * (1 / s) */
    TGEN_INVERTED    /* x * m, where m = 1 / largest * max, and the scale is 1 / m */
} tgen_arithmetic;

typedef struct tgen_quantizer {
    tgen_dtype type; /* a block type that no row of the table need have */
    const tgen_dtype *scale;
    tgen_target target; /* but for its `type` */
    /* The tensor as matrices one below another; as one, where no block would be ragged in them. */
    uint64_t rows, columns, block_rows, block_columns;
    uint64_t granule; /* elements for each float of TGEN_GOAL_LARGEST: 16 or 1 */
    bool whole, swizzled;
    bool one_pass; /* MX or NVFP4 as the table has it */
    tgen_arithmetic arithmetic;
    float max;     /* what a block's largest magnitude becomes */
    float largest; /* of a `whole` tensor, or negative if it is not given */
} tgen_quantizer;

/* Blocks [first, end) down and across. Rows of blocks count through all the matrices. */
typedef struct {
    uint64_t first_row, end_row, first_column, end_column;
} tgen_window;

static inline uint64_t tgen_window_blocks(const tgen_window *window) {
    return (window->end_row - window->first_row) * (window->end_column - window->first_column);
}

/* The first row of elements in a row of blocks, which may be one past the last. */
uint64_t tgen_quantizer_row(const tgen_quantizer *quantizer, uint64_t block_row);

bool tgen_takes_two_passes(const tgen_array *array);

/* The window of a box that is not empty. False if the box has to be cut up first. */
bool tgen_window_of(const tgen_array *array, const tgen_box *box, tgen_window *window);

/* Gives the array's program its tables for that box. `largest` has a float for each block of
 * `known`, which holds the box's window. */
tgen_status tgen_window_aim(const tgen_array *array, const tgen_box *box, const tgen_window *known,
                            const float *largest, struct tgen_program *program, tgen_error *err);

/* The scale of a block under the rule of MX or NVFP4. */
float tgen_scale_by_rule(const tgen_target *target, tgen_scale_rule rule, float largest);

#endif
