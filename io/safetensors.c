/* safetensors: the length of a JSON header, the header, then the arrays with no gaps. */
#include "base/size.h"
#include "io/posix.h"
#include "io/record.h"
#include "recipe/recipe.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LENGTH_BYTES = 8, ALIGNMENT = 64, WIDEST_ITEM = 16 };

static const char metadata_key[] = "__metadata__";

typedef struct {
    json_t *header;
    uint64_t data_start;
} parsed;

static tgen_status check(const tgen_output *output, uint64_t *overhead, tgen_error *err) {
    for (size_t i = 0; i < output->array_count; i++) {
        if (strcmp(output->arrays[i]->name, metadata_key) == 0)
            return tgen_refuse(err, "safetensors reserves the name '%s'", metadata_key);
        *overhead += output->recipe ? 0 : 128 + strlen(output->arrays[i]->name);
    }
    return tgen_record_check_size(output, overhead, err);
}

/* Sets offsets from `start` on, and returns their end. Wider items come first, which aligns every
 * array with no padding. */
static uint64_t place_arrays(tgen_file *file, uint64_t start) {
    for (uint32_t width = WIDEST_ITEM; width > 0; width /= 2)
        for (size_t i = 0; i < file->array_count; i++)
            if (file->arrays[i]->item_bytes == width) {
                file->offsets[i] = start;
                start += file->arrays[i]->bytes;
            }
    return start;
}

static json_t *describe(const tgen_array *array, uint64_t begin) {
    const char *type = array->dtype->safetensors;
    json_t *shape = tgen_shape_json(array, type && array->packing == TGEN_PACKED ? 2 : 1);
    if (!type && array->dtype->kind == TGEN_KIND_COMPLEX) {
        type = tgen_dtype_find(array->dtype->element)->safetensors;
        json_array_append_new(shape, json_integer(2));
    }
    return json_pack("{ss so s[II]}", "dtype", type ? type : "U8", "shape", shape, "data_offsets",
                     (json_int_t)begin, (json_int_t)begin + (json_int_t)array->bytes);
}

/* Values can only be strings. transformers loads no file without "format". */
static json_t *make_metadata(const tgen_file *file) {
    const tgen_record *record = &file->record;
    if (file->is_bare)
        return json_pack("{ss}", "format", "pt");
    size_t size = (file->array_count + 1) * sizeof(tgen_hex);
    char *digests = calloc(size, 1), *end = digests;
    for (size_t i = 0; digests && i < file->array_count; i++)
        end += sprintf(end, "%s%s", i ? "," : "", tgen_hex_of(record->digests[i]).text);
    json_t *metadata = json_pack(
        "{ss so so ss ss ss ss}", "format", "pt", "format_version",
        json_sprintf("%d", TGEN_FORMAT_VERSION), "stream_version",
        json_sprintf("%d", TGEN_STREAM_VERSION), "complete", record->complete ? "1" : "0", "digest",
        tgen_hex_of(record->digest).text, "digests", digests, "recipe", record->recipe);
    free(digests);
    return metadata;
}

/* All that precedes the data, and its size, which finishing does not change. Caller frees. */
static char *make_header(tgen_file *file, size_t *size) {
    place_arrays(file, 0);
    json_t *header = json_pack("{so}", metadata_key, make_metadata(file));
    for (size_t i = 0; i < file->array_count; i++)
        json_object_set_new(header, file->arrays[i]->name,
                            describe(file->arrays[i], file->offsets[i]));
    size_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    *size = tgen_ceil_div(LENGTH_BYTES + length, ALIGNMENT) * ALIGNMENT;
    char *bytes = json_object_size(header) == file->array_count + 1 ? malloc(*size) : NULL;
    if (bytes) {
        uint64_t stored = htole64(*size - LENGTH_BYTES);
        memset(bytes, ' ', *size);
        memcpy(bytes, &stored, LENGTH_BYTES);
        json_dumpb(header, bytes + LENGTH_BYTES, length, JSON_COMPACT);
    }
    json_decref(header);
    return bytes;
}

static tgen_status stamp(tgen_file *file, tgen_error *err) {
    const parsed *opened = file->state;
    size_t size;
    char *header = make_header(file, &size);
    tgen_status status = header ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK && opened && opened->data_start != size)
        status = tgen_damaged(err, "another program rewrote its header, so it cannot be stamped");
    if (status == TGEN_OK)
        status = tgen_fd_write(file->fd, header, size, 0, err);
    place_arrays(file, size);
    free(header);
    return status;
}

static tgen_status create(tgen_file *file, tgen_error *err) {
    tgen_status status = stamp(file, err);
    uint64_t end = 0;
    for (size_t i = 0; i < file->array_count; i++)
        end = tgen_max(end, file->offsets[i] + file->arrays[i]->bytes);
    return status == TGEN_OK && end > 0 ? tgen_fd_reserve(file->fd, end, err) : status;
}

static const char *metadata_of(const json_t *header, const char *key) {
    return json_string_value(json_object_get(json_object_get(header, metadata_key), key));
}

static tgen_status parse_header(const char *text, size_t size, json_t **json, tgen_error *err) {
    json_error_t problem;
    *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    return *json ? TGEN_OK : tgen_damaged(err, "its header is damaged: %s", problem.text);
}

tgen_status tgen_safetensors_parse(const char *text, size_t size, tgen_record *record,
                                   json_t **json, tgen_error *err) {
    tgen_status status = parse_header(text, size, json, err);
    if (status != TGEN_OK)
        return status;
    const char *recipe = metadata_of(*json, "recipe"), *complete = metadata_of(*json, "complete");
    const char *version = metadata_of(*json, "format_version");
    if (!recipe || !version)
        return tgen_no_recipe(err);
    status = tgen_record_check_version(strtoll(version, NULL, 10), err);
    if (status != TGEN_OK)
        return status;
    if (!complete || !tgen_hex_parse(metadata_of(*json, "digest"), &record->digest))
        return tgen_damaged(err, "its header is damaged: it has no digest or mark");
    record->format = &tgen_safetensors;
    record->complete = strcmp(complete, "1") == 0;
    record->recipe = strdup(recipe);
    return record->recipe ? TGEN_OK : tgen_no_memory(err);
}

static tgen_status read_record(tgen_file *file, tgen_error *err) {
    uint64_t length = 0;
    tgen_status status = tgen_fd_read(file->fd, &length, LENGTH_BYTES, 0, err);
    length = le64toh(length);
    if (status == TGEN_OK && length > TGEN_MAX_RECORD_BYTES)
        status = tgen_damaged(err, "its header claims %" PRIu64 " bytes; the limit is %d", length,
                              TGEN_MAX_RECORD_BYTES);
    if (status != TGEN_OK)
        return status;
    parsed *opened = file->state = calloc(1, sizeof *opened);
    char *text = malloc(length + 1);
    status = opened && text ? tgen_fd_read(file->fd, text, length, LENGTH_BYTES, err)
                            : tgen_no_memory(err);
    if (status == TGEN_OK) {
        opened->data_start = LENGTH_BYTES + length;
        status = file->is_bare
                     ? parse_header(text, length, &opened->header, err)
                     : tgen_safetensors_parse(text, length, &file->record, &opened->header, err);
    }
    free(text);
    return status;
}

static tgen_status read_digests(tgen_file *file, const char *list, tgen_error *err) {
    size_t length = list ? strlen(list) + 1 : 0;
    bool valid = length == tgen_max(file->array_count * sizeof(tgen_hex), 1);
    for (size_t i = 0; valid && i < file->array_count; i++) {
        tgen_hex hex = {0};
        memcpy(hex.text, list + i * sizeof hex, sizeof hex - 1);
        valid = tgen_hex_parse(hex.text, &file->record.digests[i]);
    }
    return valid ? TGEN_OK : tgen_damaged(err, "its header is damaged: bad list of digests");
}

static tgen_status attach(tgen_file *file, tgen_error *err) {
    tgen_status status = file->is_bare ? read_record(file, err) : TGEN_OK;
    if (status != TGEN_OK)
        return status;
    const parsed *opened = file->state;
    uint64_t end = place_arrays(file, opened->data_start);
    for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++) {
        json_t *found = json_object_get(opened->header, file->arrays[i]->name);
        json_t *wanted = describe(file->arrays[i], file->offsets[i] - opened->data_start);
        if (!json_equal(found, wanted))
            status = tgen_entry_differs(file->arrays[i]->name, found, wanted, err);
        json_decref(wanted);
    }
    if (status == TGEN_OK && json_object_size(opened->header) != file->array_count + 1)
        status = tgen_damaged(err, "it has arrays that its recipe does not give");
    if (status == TGEN_OK && !file->is_bare)
        status = read_digests(file, metadata_of(opened->header, "digests"), err);
    if (status == TGEN_OK)
        status = tgen_fd_expect_size(file->fd, end, file->access == TGEN_OPEN_REPAIR, err);
    return status;
}

static void release(tgen_file *file) {
    parsed *opened = file->state;
    if (opened)
        json_decref(opened->header);
    free(opened);
}

const tgen_format tgen_safetensors = {.name = "safetensors",
                                      .extensions = "safetensors",
                                      .magic = "{\"",
                                      .magic_offset = LENGTH_BYTES,
                                      .check = check,
                                      .create = create,
                                      .read_record = read_record,
                                      .attach = attach,
                                      .stamp = stamp,
                                      .release = release};
