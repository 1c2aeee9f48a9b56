/* `parts`: other names for a tensor's arrays, and codes stored as plain bytes. */
#include "compile/builder.h"

#include <stdlib.h>

/* The caller frees it. */
static char *fill_in(const char *pattern, const char *tensor) {
    const char *star = strchr(pattern, '*');
    char *name;
    return asprintf(&name, "%.*s%s%s", (int)strcspn(pattern, "*"), pattern, star ? tensor : "",
                    star ? star + 1 : "") < 0
               ? NULL
               : name;
}

bool tgen_array_take_name(tgen_array *array) {
    char *tensor = array->tensor->name, *name = tensor;
    if (array->part) {
        const json_t *parts = json_object_get(array->tensor->resolved, "parts");
        const char *pattern =
            json_string_value(json_object_get(json_object_get(parts, array->part), "name"));
        if (pattern)
            name = fill_in(pattern, tensor);
        else if (asprintf(&name, "%s/%s", tensor, array->part) < 0)
            name = NULL;
    }
    array->name = name ? name : tensor;
    return name;
}

static bool store_as_bytes(tgen_array *array) {
    if (array->dtype->bits > 8)
        return false;
    array->dtype = tgen_dtype_find("u8");
    array->packing = TGEN_UNPACKED;
    return true;
}

static void read_part(tgen_params *parts, tgen_array *array) {
    /* A name alone is short for {name: NAME}. */
    const char *spelling;
    json_t *value;
    json_object_foreach (parts->given, spelling, value)
        if (json_is_string(value) && tgen_text_same(spelling, array->part) &&
            json_object_set_new(parts->given, spelling, json_pack("{sO}", "name", value)) != 0)
            tgen_params_no_memory(parts);
    tgen_params part;
    tgen_params_open_choice(&part, parts, array->part, NULL);
    const char *name = tgen_param_text(&part, "name", NULL);
    if (name && strchr(name, '*') != strrchr(name, '*'))
        tgen_params_refuse(&part, "name", "may have one '*', for the tensor's name");
    const tgen_dtype *type = tgen_param_dtype(&part, "store_as", NULL);
    if (type && (type != tgen_dtype_find("u8") || !store_as_bytes(array)))
        tgen_params_refuse(&part, "store_as", "must be u8, for a part of at most 8 bits");
    tgen_params_close(&part);
}

void tgen_read_parts(const tgen_builder *builder, tgen_tensor *tensor) {
    tgen_array *end = tensor->arrays + tensor->array_count;
    if (tensor->array_count > 1 && tgen_param_given(builder->params, "parts")) {
        tgen_params parts;
        tgen_params_open_choice(&parts, builder->params, "parts", NULL);
        json_t *given = parts.given; /* the document's own, which other tensors read too */
        parts.given = json_copy(given);
        json_decref(given);
        for (tgen_array *array = tensor->arrays; array < end; array++)
            if (tgen_param_given(&parts, array->part))
                read_part(&parts, array);
        tgen_params_close(&parts);
    }
    for (tgen_array *array = tensor->arrays; array < end; array++) {
        if (builder->target.as_bytes)
            store_as_bytes(array);
        if (!tgen_array_take_name(array))
            tgen_params_no_memory(builder->params);
    }
}
