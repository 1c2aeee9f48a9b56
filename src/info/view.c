#include "info/view.h"

#include "base/size.h"
#include "base/stretch.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { ROOM = TGEN_VIEW_BLOCK + 2 }; /* a read may begin and end inside an item */

struct tgen_decoder {
    uint64_t items[ROOM];
    double values[ROOM], scales[ROOM];
    double *tables[]; /* by dtype: the value of each code, made when first needed */
};

static bool name_matches(const char *name, const char *pattern) {
    return !pattern || strcmp(name, pattern) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool tgen_tensor_matches(const tgen_tensor *tensor, const char *pattern) {
    for (int part = 0; part < tensor->array_count; part++)
        if (name_matches(tensor->arrays[part].name, pattern))
            return true;
    return name_matches(tensor->name, pattern);
}

static uint64_t values_per_item(const tgen_array *array) {
    return array->packing != TGEN_UNPACKED || array->dtype->kind == TGEN_KIND_COMPLEX ? 2 : 1;
}

static tgen_view view_of(const char *name, const tgen_array *array, size_t index, int scales) {
    return (tgen_view){name, array, index, scales,
                       array->bytes / array->item_bytes * values_per_item(array)};
}

tgen_view *tgen_views_list(const tgen_recipe *recipe, const char *pattern, size_t *count) {
    tgen_view *views = calloc(recipe->array_count, sizeof *views);
    *count = 0;
    for (size_t i = 0, index = 0; views && i < recipe->tensor_count; i++) {
        const tgen_tensor *tensor = &recipe->tensors[i];
        bool whole = name_matches(tensor->name, pattern);
        bool scaled =
            whole && tensor->dtype->kind == TGEN_KIND_BLOCK &&
            (tensor->array_count == 1 || (tensor->arrays[0].dtype->kind == TGEN_KIND_FLOAT &&
                                          tensor->arrays[1].dtype->kind == TGEN_KIND_FLOAT));
        if (scaled)
            views[(*count)++] =
                view_of(tensor->name, tensor->arrays, index, tensor->array_count - 1);
        for (int part = 0; part < tensor->array_count; part++, index++) {
            const tgen_array *array = &tensor->arrays[part];
            if (!scaled && (whole || name_matches(array->name, pattern)))
                views[(*count)++] = view_of(array->name, array, index, 0);
        }
    }
    return views;
}

uint64_t tgen_view_length(const tgen_view *view, int axis) {
    const tgen_array *array = view->array;
    return array->shape[axis] * (axis == array->ndim - 1 ? values_per_item(array) : 1);
}

tgen_decoder *tgen_decoder_create(void) {
    return calloc(1, sizeof(tgen_decoder) + tgen_dtype_count * sizeof(double *));
}

void tgen_decoder_free(tgen_decoder *decoder) {
    for (size_t i = 0; decoder && i < tgen_dtype_count; i++)
        free(decoder->tables[i]);
    free(decoder);
}

/* For a type of at most 16 bits. */
static const double *table_of(tgen_decoder *decoder, const tgen_dtype *type) {
    double **table = &decoder->tables[type - tgen_dtypes];
    size_t codes = type->bits > 8 ? 1 << 16 : 1 << 8;
    if (!*table && (*table = calloc(codes, sizeof **table)))
        for (size_t code = 0; code < codes; code++)
            (*table)[code] = tgen_dtype_decode(type, code);
    return *table;
}

static void look_up(const tgen_array *array, const double *table, const void *items, size_t count,
                    double *out) {
    const uint8_t *bytes = items;
    bool ck = array->packing == TGEN_PACKED_CK_I4;
    if (array->packing != TGEN_UNPACKED)
        for (size_t i = 0; i < count; i++)
            out[i] = table[((bytes[i / 2] >> 4 * ((i + ck) % 2)) & 15) ^ (ck ? 8 : 0)];
    else if (array->item_bytes == 1)
        for (size_t i = 0; i < count; i++)
            out[i] = table[bytes[i]];
    else
        for (size_t i = 0; i < count; i++)
            out[i] = table[bytes[2 * i] | bytes[2 * i + 1] << 8];
}

#define WIDEN(type)                                                                                \
    for (size_t i = 0; i < count; i++) {                                                           \
        type item;                                                                                 \
        memcpy(&item, (const char *)items + i * sizeof item, sizeof item);                         \
        out[i] = (double)item;                                                                     \
    }                                                                                              \
    return

/* For a type of 32 or 64 bits. */
static void widen(const tgen_dtype *type, const void *items, size_t count, double *out) {
    switch (type->bits + (int)type->kind) {
    case 32 + TGEN_KIND_FLOAT: WIDEN(float);
    case 64 + TGEN_KIND_FLOAT: WIDEN(double);
    case 32 + TGEN_KIND_SIGNED: WIDEN(int32_t);
    case 64 + TGEN_KIND_SIGNED: WIDEN(int64_t);
    case 32 + TGEN_KIND_UNSIGNED: WIDEN(uint32_t);
    default: WIDEN(uint64_t);
    }
}

/* Decodes the items that hold `count` values from `first` on. */
static tgen_status read_array(tgen_decoder *decoder, tgen_file *file, const tgen_view *view,
                              int part, uint64_t first, size_t count, double *out,
                              tgen_error *err) {
    const tgen_array *array = view->array + part;
    uint64_t per_item = values_per_item(array);
    tgen_stretch span = tgen_stretch_whole(array->ndim, array->shape);
    span.begin = first / per_item;
    span.end = tgen_ceil_div(first + count, per_item);
    count = (span.end - span.begin) * per_item;
    char *at = (char *)decoder->items;
    for (tgen_box box; tgen_stretch_cut(&span, UINT64_MAX, &box);
         at += tgen_box_bytes(array, &box)) {
        tgen_status status = tgen_file_read_box(file, view->index + (size_t)part, &box, at, err);
        if (status != TGEN_OK)
            return status;
    }
    const tgen_dtype *type = array->dtype;
    if (type->bits > 16) {
        widen(type->element ? tgen_dtype_find(type->element) : type, decoder->items, count, out);
        return TGEN_OK;
    }
    const double *table = table_of(decoder, type);
    if (!table)
        return tgen_no_memory(err);
    look_up(array, table, decoder->items, count, out);
    return TGEN_OK;
}

static tgen_status apply_scales(tgen_decoder *decoder, tgen_file *file, const tgen_view *view,
                                uint64_t first, size_t count, double *values, tgen_error *err) {
    uint64_t block = (uint64_t)view->array->tensor->dtype->block, begin = first / block;
    size_t blocks = tgen_ceil_div(first + count, block) - begin;
    double whole = 1;
    tgen_status status = read_array(decoder, file, view, 1, begin, blocks, decoder->scales, err);
    if (status == TGEN_OK && view->scale_arrays == 2)
        status = read_array(decoder, file, view, 2, 0, 1, &whole, err);
    for (size_t b = 0, i = 0; status == TGEN_OK && b < blocks; b++)
        for (size_t end = tgen_min((begin + b + 1) * block - first, count); i < end; i++)
            values[i] *= decoder->scales[b] * whole;
    return status;
}

tgen_status tgen_decoder_read(tgen_decoder *decoder, tgen_file *file, const tgen_view *view,
                              uint64_t first, size_t count, const double **values,
                              tgen_error *err) {
    double *wanted = decoder->values + first % values_per_item(view->array);
    *values = wanted;
    tgen_status status = read_array(decoder, file, view, 0, first, count, decoder->values, err);
    if (status == TGEN_OK && view->scale_arrays > 0)
        status = apply_scales(decoder, file, view, first, count, wanted, err);
    return status;
}
