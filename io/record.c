#include "io/record.h"

#include "io/posix.h"
#include "recipe/recipe.h"

#include <inttypes.h>
#include <stdlib.h>

tgen_hex tgen_hex_of(uint64_t digest) {
    tgen_hex hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, digest);
    return hex;
}

bool tgen_hex_parse(const char *text, uint64_t *digest) {
    if (!text || strspn(text, "0123456789abcdef") != 16 || text[16])
        return false;
    *digest = strtoull(text, NULL, 16);
    return true;
}

tgen_status tgen_record_check_version(long long version, tgen_error *err) {
    if (version != TGEN_FORMAT_VERSION)
        return tgen_refuse(err, "it has format version %lld, and this tgen-mpi reads only %d",
                           version, TGEN_FORMAT_VERSION);
    return TGEN_OK;
}

tgen_status tgen_record_check_size(const tgen_output *output, uint64_t *overhead, tgen_error *err) {
    if (!output->recipe)
        return TGEN_OK;
    uint64_t size = 256;
    for (const char *c = output->recipe; *c; c++)
        size += *c == '"' || *c == '\\' ? 2 : 1;
    for (size_t i = 0; i < output->array_count; i++)
        size += 128 + 2 * strlen(output->arrays[i]->name) + 20 * (size_t)output->arrays[i]->ndim;
    if (size > TGEN_MAX_RECORD_BYTES)
        return tgen_refuse(err, "the recipe and list of arrays exceed the %d MiB that a file holds",
                           TGEN_MAX_RECORD_BYTES >> 20);
    *overhead += size;
    return TGEN_OK;
}

json_t *tgen_shape_json(const tgen_array *array, uint64_t last_factor) {
    json_t *shape = json_array();
    for (int axis = 0; axis < array->ndim; axis++) {
        uint64_t length = array->shape[axis] * (axis == array->ndim - 1 ? last_factor : 1);
        json_array_append_new(shape, json_integer((json_int_t)length));
    }
    return shape;
}

const char *tgen_nibble_order(const tgen_array *array) {
    if (array->packing == TGEN_UNPACKED)
        return NULL;
    return array->packing == TGEN_PACKED_CK_I4 ? "high-first" : "low-first";
}

const char *tgen_packing_name(const tgen_array *array) {
    if (array->packing != TGEN_PACKED)
        return array->packing == TGEN_PACKED_CK_I4 ? "pk_i4" : NULL;
    if (array->dtype->kind == TGEN_KIND_FLOAT)
        return "f4x2";
    return array->dtype->kind == TGEN_KIND_SIGNED ? "i4x2" : "u4x2";
}

static json_t *describe(const tgen_array *array, uint64_t digest) {
    return json_pack("{ss ss so ss* ss* ss}", "name", array->name, "dtype", array->dtype->name,
                     "shape", tgen_shape_json(array, 1), "packing", tgen_packing_name(array),
                     "nibble_order", tgen_nibble_order(array), "digest", tgen_hex_of(digest).text);
}

/* The recipe goes in last and as it came, so that it can be read back to the letter. */
static const char recipe_key[] = ",\n\"recipe\":", ending[] = "}\n";

char *tgen_record_text(const tgen_file *file) {
    const tgen_record *record = &file->record;
    json_t *arrays = json_array();
    for (size_t i = 0; i < file->array_count; i++)
        json_array_append_new(arrays, describe(file->arrays[i], record->digests[i]));
    bool listed = json_array_size(arrays) == file->array_count;
    json_t *json =
        json_pack("{ss si si si ss so}", "format", record->format->name, "format_version",
                  TGEN_FORMAT_VERSION, "stream_version", TGEN_STREAM_VERSION, "complete",
                  record->complete, "digest", tgen_hex_of(record->digest).text, "arrays", arrays);
    char *head = listed ? json_dumps(json, JSON_COMPACT) : NULL, *text = NULL;
    if (head)
        text = tgen_path_format("%.*s%s%s%s", (int)strlen(head) - 1, head, recipe_key,
                                record->recipe, ending);
    free(head);
    json_decref(json);
    return text;
}

/* A record that someone has reformatted still gives its recipe, in other words. */
static char *recipe_text(const char *text, size_t size, const json_t *recipe) {
    const char *key = memmem(text, size, recipe_key, strlen(recipe_key));
    const char *start = key ? key + strlen(recipe_key) : NULL, *end = text + size - strlen(ending);
    json_t *again = start && start < end ? json_loadb(start, (size_t)(end - start), 0, NULL) : NULL;
    bool verbatim = again && json_equal(again, recipe);
    json_decref(again);
    return verbatim ? strndup(start, (size_t)(end - start)) : json_dumps(recipe, JSON_COMPACT);
}

tgen_status tgen_record_parse(const char *text, size_t size, tgen_record *record, json_t **json,
                              tgen_error *err) {
    json_error_t problem;
    json_int_t version;
    *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    if (!*json || json_unpack_ex(*json, &problem, 0, "{sI}", "format_version", &version) != 0)
        return tgen_damaged(err, "its record is damaged: %s", problem.text);
    tgen_status status = tgen_record_check_version(version, err);
    if (status != TGEN_OK)
        return status;

    const char *format, *digest;
    json_int_t complete;
    json_t *recipe, *arrays;
    if (json_unpack_ex(*json, &problem, 0, "{ss sI ss so so}", "format", &format, "complete",
                       &complete, "digest", &digest, "arrays", &arrays, "recipe", &recipe) != 0)
        return tgen_damaged(err, "its record is damaged: %s", problem.text);
    if (!json_is_object(recipe) || !json_is_array(arrays) ||
        !tgen_hex_parse(digest, &record->digest) ||
        tgen_format_choose(format, NULL, &record->format, NULL) != TGEN_OK)
        return tgen_damaged(err, "its record is damaged: bad format, digest, arrays or recipe");
    record->complete = complete == 1;
    record->recipe = recipe_text(text, size, recipe);
    return record->recipe ? TGEN_OK : tgen_no_memory(err);
}

tgen_status tgen_entry_differs(const char *name, const json_t *found, const json_t *wanted,
                               tgen_error *err) {
    char *is = json_dumps(found, JSON_COMPACT), *should = json_dumps(wanted, JSON_COMPACT);
    tgen_error_set(err, "the array '%s' is %.400s, but its recipe gives %s", name,
                   is ? is : "missing", should ? should : "another");
    free(is);
    free(should);
    return TGEN_DATA_DIFFER;
}

tgen_status tgen_record_attach(tgen_file *file, json_t *json, tgen_error *err) {
    json_t *entries = json_object_get(json, "arrays");
    if (json_array_size(entries) != file->array_count)
        return tgen_damaged(err, "it lists %zu arrays, but its recipe gives %zu",
                            json_array_size(entries), file->array_count);
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++) {
        json_t *found = json_array_get(entries, i);
        uint64_t *digest = &file->record.digests[i];
        bool has_digest =
            tgen_hex_parse(json_string_value(json_object_get(found, "digest")), digest);
        json_t *wanted = describe(file->arrays[i], *digest);
        if (!has_digest || !json_equal(found, wanted))
            status = tgen_entry_differs(file->arrays[i]->name, found, wanted, err);
        json_decref(wanted);
    }
    return status;
}
