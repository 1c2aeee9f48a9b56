#include "settings/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

json_t *tgen_json_of_int(tgen_int value) {
    const tgen_int exact = (tgen_int)1 << 53;
    if (value >= -exact && value <= exact)
        return json_integer((json_int_t)value);
    return json_string(tgen_text_of_int(value).text);
}

json_t *tgen_json_of_number(tgen_number number) {
    if (number.is_integer)
        return tgen_json_of_int(number.integer);
    if (isfinite(number.real))
        return json_real(number.real);
    return json_string(tgen_text_of_real(number.real).text);
}

bool tgen_json_to_number(const json_t *value, tgen_number *number) {
    if (json_is_string(value))
        return tgen_text_number(json_string_value(value), number);
    *number =
        (tgen_number){json_is_integer(value), json_integer_value(value), json_number_value(value)};
    return json_is_number(value);
}

const char *tgen_json_to_text(const json_t *value, tgen_short_text *buffer) {
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (!json_is_number(value))
        return json_string_value(value);
    *buffer = json_is_integer(value) ? tgen_text_of_int(json_integer_value(value))
                                     : tgen_text_of_real(json_real_value(value));
    return buffer->text;
}

const void *tgen_json_identity(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_null(value))
        return value;
    return json_object_iter_key(json_object_iter_at((json_t *)object, key));
}

const char *tgen_json_kind(const json_t *value) {
    if (json_is_object(value))
        return "a mapping";
    if (json_is_array(value))
        return "a list";
    if (json_is_boolean(value))
        return "true or false";
    return !value || json_is_null(value) ? "nothing" : "a single value";
}

void tgen_json_unknown_key(tgen_error *err, const char *what, const char *word,
                           const json_t *object) {
    const char **names = (const char **)calloc(json_object_size(object) + 1, sizeof *names);
    const char *key;
    const json_t *value;
    size_t count = 0;
    if (names)
        json_object_foreach ((json_t *)object, key, value)
            names[count++] = key;
    tgen_text_unknown(err, what, word, (const void *)names, count, sizeof *names);
    free((void *)names);
}

static size_t text_weight(const char *text) {
    size_t weight = 2;
    for (; *text; text++)
        weight += (unsigned char)*text < ' ' || *text == '"' || *text == '\\' ? 6 : 1;
    return weight;
}

size_t tgen_json_weight(const json_t *value) {
    if (json_is_string(value))
        return text_weight(json_string_value(value));
    if (json_is_number(value)) {
        double number = fabs(json_number_value(value));
        return number < 1e5 && number == (double)(int)number ? 8 : 24;
    }
    size_t weight = 5, index;
    const char *key;
    const json_t *item;
    json_array_foreach (value, index, item)
        weight += tgen_json_weight(item) + 1;
    json_object_foreach ((json_t *)value, key, item)
        weight += text_weight(key) + tgen_json_weight(item) + 2;
    return weight;
}

static bool dump_scalar(FILE *out, const json_t *value) {
    if (json_is_real(value))
        return fputs(tgen_text_of_real(json_real_value(value)).text, out) >= 0;
    return json_dumpf(value, out, JSON_ENCODE_ANY) == 0;
}

bool tgen_json_print(FILE *out, const json_t *value) {
    const char *key;
    const json_t *item;
    size_t index = 0;
    bool ok = true;
    if (json_is_array(value)) {
        fputc('[', out);
        json_array_foreach (value, index, item)
            ok = ok && fputs(index ? "," : "", out) >= 0 && tgen_json_print(out, item);
        return ok && fputc(']', out) >= 0;
    }
    if (!json_is_object(value))
        return dump_scalar(out, value);
    fputc('{', out);
    json_object_foreach ((json_t *)value, key, item) {
        json_t *name = json_string(key);
        ok = ok && fputs(index++ ? "," : "", out) >= 0 && dump_scalar(out, name) &&
             fputc(':', out) >= 0 && tgen_json_print(out, item);
        json_decref(name);
    }
    return ok && fputc('}', out) >= 0;
}

char *tgen_json_dump(const json_t *value) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    bool ok = tgen_json_print(out, value);
    if (fclose(out) == 0 && ok)
        return text;
    free(text);
    return NULL;
}
