/* A bounded sample of a view, as a matrix whose columns lie along its last axis. */
#ifndef TGEN_INFO_SAMPLE_H
#define TGEN_INFO_SAMPLE_H

#include "info/view.h"

enum { TGEN_SAMPLE_SIDE = 384 };

typedef struct {
    uint64_t all_rows, all_columns; /* of the view; one with a single axis is wrapped into rows */
    int rows, columns;
    size_t count; /* rows x columns, but a wrapped view's last row may be short */
    double values[TGEN_SAMPLE_SIDE * TGEN_SAMPLE_SIDE];
} tgen_sample;

/* Reads at most 100 MiB, in a few thousand pieces, whatever the view's size. */
tgen_status tgen_sample_read(tgen_sample *sample, tgen_decoder *decoder, tgen_file *file,
                             const tgen_view *view, tgen_error *err);

#endif
