#include "io/format/record.h"

#include "recipe/recipe.h"

#include <stdlib.h>
#include <string.h>

tgen_status tgen_record_check_version(long long version, tgen_error *err) {
    if (version != TGEN_FORMAT_VERSION)
        return tgen_refuse(err, "it has format version %lld, and this tgen-mpi reads only %d",
                           version, TGEN_FORMAT_VERSION);
    return TGEN_OK;
}

tgen_status tgen_record_check_size(uint64_t size, tgen_error *err) {
    if (size > TGEN_MAX_RECORD_BYTES)
        return tgen_refuse(err, "the recipe and list of arrays exceed the %d MiB that a file holds",
                           TGEN_MAX_RECORD_BYTES >> 20);
    return TGEN_OK;
}

tgen_status tgen_record_provide(tgen_record *record, size_t count, tgen_error *err) {
    free(record->digests);
    record->digests = calloc(count + 1, sizeof *record->digests);
    record->digest_count = count;
    return record->digests ? TGEN_OK : tgen_no_memory(err);
}

void tgen_record_free(tgen_record *record) {
    free(record->recipe);
    free(record->digests);
    *record = (tgen_record){0};
}

json_t *tgen_shape_json(const tgen_array *array, uint64_t last_factor) {
    json_t *shape = json_array();
    for (int axis = 0; axis < tgen_shown_ndim(array); axis++) {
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

bool tgen_record_print(FILE *out, json_t *value) {
    bool printed = json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY) == 0;
    json_decref(value);
    return printed;
}

static json_t *describe(const tgen_array *array, uint64_t digest) {
    return json_pack("{ss ss so ss* ss* so}", "name", array->name, "dtype", array->dtype->name,
                     "shape", tgen_shape_json(array, 1), "packing", tgen_packing_name(array),
                     "nibble_order", tgen_nibble_order(array), "digest",
                     tgen_digest_to_json(digest));
}

/* The recipe goes in last and as it came, so that it can be read back to the letter. */
static const char recipe_key[] = ",\n\"recipe\":", ending[] = "}\n";

char *tgen_record_text(const tgen_output *output, const tgen_record *record) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out,
            "{\"format\":\"%s\",\"format_version\":%d,\"stream_version\":%d,\"complete\":%d,"
            "\"digest\":\"%s\",\"arrays\":[",
            output->format->name, TGEN_FORMAT_VERSION, TGEN_STREAM_VERSION, record->complete,
            tgen_text_of_digest(record->digest).text);
    bool printed = true;
    for (size_t i = 0; i < output->array_count && printed; i++)
        printed = fputs(i ? "," : "", out) >= 0 &&
                  tgen_record_print(out, describe(output->arrays[i], record->digests[i]));
    printed = printed && fprintf(out, "]%s%s%s", recipe_key, output->recipe, ending) > 0;
    if (fclose(out) == 0 && printed)
        return text;
    free(text);
    return NULL;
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

static tgen_status read_object(json_t *json, tgen_record *record, tgen_error *err) {
    json_error_t problem;
    json_int_t version, complete;
    if (json_unpack_ex(json, &problem, 0, "{sI}", "format_version", &version) != 0)
        return tgen_damaged(err, "its record is damaged: %s", problem.text);
    tgen_status status = tgen_record_check_version(version, err);
    if (status != TGEN_OK)
        return status;
    const char *format, *digest;
    json_t *recipe, *arrays;
    if (json_unpack_ex(json, &problem, 0, "{ss sI ss so so}", "format", &format, "complete",
                       &complete, "digest", &digest, "arrays", &arrays, "recipe", &recipe) != 0)
        return tgen_damaged(err, "its record is damaged: %s", problem.text);
    record->complete = complete == 1;
    if (tgen_record_provide(record, json_array_size(arrays), err) != TGEN_OK)
        return TGEN_SYSTEM_FAILED;
    bool valid = json_is_object(recipe) && json_is_array(arrays) &&
                 tgen_digest_parse(digest, &record->digest) &&
                 tgen_format_choose(format, NULL, &record->format, NULL) == TGEN_OK;
    for (size_t i = 0; valid && i < record->digest_count; i++) {
        digest = json_string_value(json_object_get(json_array_get(arrays, i), "digest"));
        valid = tgen_digest_parse(digest, &record->digests[i]);
    }
    return valid ? TGEN_OK
                 : tgen_damaged(err, "its record is damaged: bad format, digest, arrays or recipe");
}

tgen_status tgen_record_parse(const char *text, size_t size, tgen_record *record, tgen_error *err) {
    json_error_t problem;
    json_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    tgen_status status = json ? read_object(json, record, err)
                              : tgen_damaged(err, "its record is damaged: %s", problem.text);
    if (status == TGEN_OK) {
        record->recipe = recipe_text(text, size, json_object_get(json, "recipe"));
        status = record->recipe ? TGEN_OK : tgen_no_memory(err);
    }
    json_decref(json);
    return status;
}
