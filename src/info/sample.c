#include "info/sample.h"

#include "base/size.h"

#include <math.h>

/* A longer row is not read whole, but in a few runs of neighbours. */
enum { WHOLE_ROW = 1 << 15, RUNS = 12, RUN = TGEN_SAMPLE_SIDE / RUNS };

/* Axes of length 1 do not count. */
static uint64_t columns_of(const tgen_view *view) {
    int axis = view->array->ndim - 1;
    while (axis > 0 && tgen_view_length(view, axis) == 1)
        axis--;
    uint64_t columns = tgen_view_length(view, axis);
    return columns < view->count ? columns : (uint64_t)ceil(sqrt((double)view->count));
}

/* Place `index` of `places` that are spread evenly over `length`. */
static uint64_t spread(int index, int places, uint64_t length) {
    uint64_t i = (uint64_t)index, n = (uint64_t)places;
    return length / n * i + length % n * i / n;
}

/* Appends `places` values from among the `length` that follow `first`, as far as there are any. */
static tgen_status take(tgen_sample *sample, tgen_decoder *decoder, tgen_file *file,
                        const tgen_view *view, uint64_t first, uint64_t length, int places,
                        tgen_error *err) {
    if (first >= view->count)
        return TGEN_OK;
    size_t count = tgen_min(length, view->count - first);
    const double *values;
    tgen_status status = tgen_decoder_read(decoder, file, view, first, count, &values, err);
    for (int i = 0; status == TGEN_OK && i < places && spread(i, places, length) < count; i++)
        sample->values[sample->count++] = values[spread(i, places, length)];
    return status;
}

tgen_status tgen_sample_read(tgen_sample *sample, tgen_decoder *decoder, tgen_file *file,
                             const tgen_view *view, tgen_error *err) {
    uint64_t columns = sample->all_columns = view->count ? columns_of(view) : 0;
    sample->all_rows = columns ? tgen_ceil_div(view->count, columns) : 0;
    sample->rows = (int)tgen_min(sample->all_rows, TGEN_SAMPLE_SIDE);
    sample->columns = (int)tgen_min(columns, TGEN_SAMPLE_SIDE);
    sample->count = 0;
    tgen_status status = TGEN_OK;
    for (int row = 0; row < sample->rows && status == TGEN_OK; row++) {
        uint64_t first = spread(row, sample->rows, sample->all_rows) * columns;
        if (columns <= WHOLE_ROW)
            status = take(sample, decoder, file, view, first, columns, sample->columns, err);
        for (int run = 0; columns > WHOLE_ROW && run < RUNS && status == TGEN_OK; run++)
            status = take(sample, decoder, file, view, first + spread(run, RUNS, columns), RUN, RUN,
                          err);
    }
    return status;
}
