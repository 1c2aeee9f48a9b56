/* The first pass of a quantised array: the largest magnitude in each block of a window. */
#ifndef TGEN_LIBRARY_LARGEST_H
#define TGEN_LIBRARY_LARGEST_H

#include "compile/quantize.h"

/* What a context found last. A tensor's codes and scales, and neighbouring boxes, share it. */
typedef struct {
    json_t *settings; /* as in the context */
    const tgen_tensor *tensor;
    uint64_t revision;
    tgen_window window;
    float *values;
    float *batch; /* what the device writes to */
} tgen_largest;

/* Makes the context's program the one for this box, whose window tgen_window_of has given. */
tgen_status tgen_largest_aim(tgen_context *context, const tgen_array *array, const tgen_box *box,
                             const tgen_window *window, tgen_error *err);

void tgen_largest_free(tgen_context *context);

#endif
