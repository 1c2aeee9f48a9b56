#include "base/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *tgen_count_to_json(uint64_t count) {
    return count <= INT64_MAX ? json_integer((json_int_t)count)
                              : json_string(tgen_text_of_int(count).text);
}

bool tgen_count_from_json(const json_t *value, uint64_t *count) {
    if (json_is_string(value))
        return tgen_text_count(json_string_value(value), 0, UINT64_MAX, count, NULL) == TGEN_OK;
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

json_t *tgen_counts_to_json(const uint64_t *counts, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, tgen_count_to_json(counts[i]));
    return list;
}

bool tgen_counts_from_json(const json_t *list, int count, uint64_t *counts) {
    bool valid = json_is_array(list) && json_array_size(list) == (size_t)count;
    for (int i = 0; valid && i < count; i++)
        valid = tgen_count_from_json(json_array_get(list, (size_t)i), &counts[i]);
    return valid;
}

bool tgen_digest_parse(const char *text, uint64_t *digest) {
    if (!text || strspn(text, "0123456789abcdef") != TGEN_DIGEST_DIGITS || text[TGEN_DIGEST_DIGITS])
        return false;
    *digest = strtoull(text, NULL, 16);
    return true;
}

tgen_short_text tgen_text_of_digest(uint64_t digest) {
    tgen_short_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, digest);
    return hex;
}

json_t *tgen_digest_to_json(uint64_t digest) {
    return json_string(tgen_text_of_digest(digest).text);
}

json_t *tgen_text_to_json(const char *text) {
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *c = plain; c && *c; c++)
        *c = (unsigned char)*c < 0x80 ? *c : '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}
