#include "io/format/rows.h"

uint64_t tgen_row_items(const tgen_array *array) {
    uint64_t items = 1;
    for (int axis = 1; axis < array->ndim; axis++)
        if (!tgen_size_mul(items, array->shape[axis], &items))
            return UINT64_MAX;
    return items;
}

tgen_status tgen_rows_check(const tgen_output *output, uint64_t most, tgen_error *err) {
    const char *format = output->format->name;
    if (output->array_count == 0)
        return tgen_refuse(err, "%s needs at least one array", format);
    for (size_t i = 0; i < output->array_count; i++) {
        const tgen_array *array = output->arrays[i];
        if (array->shape[0] != tgen_row_count(output))
            return tgen_refuse(err,
                               "%s needs arrays that share their first axis, but '%s' has %" PRIu64
                               " rows and '%s' has %" PRIu64,
                               format, output->arrays[0]->name, tgen_row_count(output), array->name,
                               array->shape[0]);
        if (tgen_row_items(array) == 0 || tgen_row_items(array) > most)
            return tgen_refuse(err, "a row of '%s' must have from 1 to %" PRIu64 " items in %s",
                               array->name, most, format);
    }
    return TGEN_OK;
}
