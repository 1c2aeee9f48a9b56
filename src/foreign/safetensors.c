/* The header of any safetensors file: its length, then JSON that places arrays with no gaps. */
#include "base/size.h"
#include "foreign/contents.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8 };

typedef struct {
    const char *name;
    const json_t *entry;
    uint64_t range[2];
} placed;

static bool read_counts(const json_t *list, uint64_t *counts, size_t most) {
    bool valid = json_is_array(list) && json_array_size(list) <= most;
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        const json_t *count = json_array_get(list, i);
        valid = json_is_integer(count) && json_integer_value(count) >= 0;
        counts[i] = (uint64_t)json_integer_value(count);
    }
    return valid;
}

static int by_range(const void *a, const void *b) {
    const placed *x = a, *y = b;
    for (int i = 0; i < 2; i++)
        if (x->range[i] != y->range[i])
            return x->range[i] < y->range[i] ? -1 : 1;
    return strcmp(x->name, y->name);
}

static const tgen_dtype *dtype_of(const char *type) {
    for (size_t i = 0; i < tgen_dtype_count; i++)
        if (tgen_dtypes[i].safetensors && strcmp(tgen_dtypes[i].safetensors, type) == 0)
            return &tgen_dtypes[i];
    return NULL;
}

static bool fills_its_bytes(const tgen_foreign_array *array) {
    uint64_t bits = (uint64_t)array->dtype->bits;
    for (int axis = 0; axis < array->ndim; axis++)
        if (!tgen_size_mul(bits, array->shape[axis], &bits))
            return false;
    return bits % 8 == 0 && bits / 8 == array->bytes;
}

static tgen_status add_array(tgen_contents *contents, const placed *one, uint64_t data_start,
                             tgen_error *err) {
    uint64_t shape[TGEN_MAX_AXES];
    const json_t *dims = json_object_get(one->entry, "shape");
    const char *type = json_string_value(json_object_get(one->entry, "dtype"));
    if (!type || !read_counts(dims, shape, TGEN_MAX_AXES))
        return tgen_damaged(err, "'%s' needs a dtype, and a shape of at most %d counts", one->name,
                            TGEN_MAX_AXES);
    tgen_foreign_array array = {.name = (char *)one->name,
                                .dtype = dtype_of(type),
                                .ndim = (int)json_array_size(dims),
                                .shape = shape,
                                .offset = data_start + one->range[0],
                                .bytes = one->range[1] - one->range[0]};
    snprintf(array.type, sizeof array.type, "%s", type);
    if (array.dtype && !fills_its_bytes(&array))
        return tgen_damaged(err, "'%s' has %" PRIu64 " bytes, which do not fit its shape and type",
                            one->name, array.bytes);
    return tgen_contents_add(contents, &array, err);
}

static tgen_status add_arrays(tgen_contents *contents, json_t *header, uint64_t data_start,
                              tgen_error *err) {
    json_object_del(header, "__metadata__");
    placed *list = calloc(json_object_size(header) + 1, sizeof *list);
    if (!list)
        return tgen_no_memory(err);
    tgen_status status = TGEN_OK;
    size_t count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        placed *one = &list[count++];
        *one = (placed){.name = name, .entry = entry};
        const json_t *range = json_object_get(entry, "data_offsets");
        if (json_array_size(range) != 2 || !read_counts(range, one->range, 2) ||
            one->range[0] > one->range[1])
            status = tgen_damaged(err, "'%s' needs two ascending data_offsets", name);
    }
    qsort(list, count, sizeof *list, by_range);
    uint64_t end = 0;
    for (size_t i = 0; i < count && status == TGEN_OK; end = list[i++].range[1])
        status = list[i].range[0] == end
                     ? add_array(contents, &list[i], data_start, err)
                     : tgen_damaged(err, "'%s' %s the array before it", list[i].name,
                                    list[i].range[0] < end ? "overlaps" : "leaves a gap after");
    contents->files[contents->file_count - 1].end = data_start + end;
    free(list);
    return status;
}

tgen_status tgen_contents_read_safetensors(tgen_contents *contents, tgen_input *input,
                                           tgen_error *err) {
    if (memcmp(input->head, "version https://", TGEN_INPUT_HEAD) == 0)
        return tgen_damaged(err, "it is a Git LFS pointer, not the file itself");
    uint64_t length = 0;
    tgen_status status = tgen_input_read(input, 0, &length, LENGTH_BYTES, err);
    length = le64toh(length);
    if (status != TGEN_OK)
        return status;
    if (length > TGEN_MAX_FOREIGN_HEADER)
        return tgen_damaged(err, "its header claims %" PRIu64 " bytes; the limit is %d", length,
                            TGEN_MAX_FOREIGN_HEADER);
    if (length > input->size - LENGTH_BYTES)
        return tgen_damaged(err, "it is cut short within its header of %" PRIu64 " bytes", length);
    char *text = malloc(length + 1);
    status = text ? tgen_input_read(input, LENGTH_BYTES, text, length, err) : tgen_no_memory(err);
    json_error_t problem;
    json_t *header =
        status == TGEN_OK ? json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem) : NULL;
    free(text);
    if (status != TGEN_OK)
        return status;
    status = json_is_object(header)
                 ? add_arrays(contents, header, LENGTH_BYTES + length, err)
                 : tgen_damaged(err, "%s", header ? "it is not a JSON object" : problem.text);
    if (status == TGEN_DATA_DIFFER)
        tgen_error_prefix(err, "its header is damaged");
    json_decref(header);
    return status;
}
