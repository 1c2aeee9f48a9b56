/* How numbers and text go into a recipe's JSON, and come out of it. */
#ifndef TGEN_SETTINGS_JSON_H
#define TGEN_SETTINGS_JSON_H

#include "base/text.h"

#include <jansson.h>

/* New references. What a JSON reader might change (integers beyond 2^53, inf, NaN) is a string. */
json_t *tgen_json_of_int(tgen_int value);
json_t *tgen_json_of_number(tgen_number number);

/* From a JSON number, or a string that holds just one. */
bool tgen_json_to_number(const json_t *value, tgen_number *number);

/* A scalar as text, which may lie in `buffer`. NULL for anything else. */
const char *tgen_json_to_text(const json_t *value, tgen_short_text *buffer);

/* An address that tells an object's entry from all others: its value's, or its key's where the
 * value is null, since all nulls are one. NULL if there is no such key. */
const void *tgen_json_identity(const json_t *object, const char *key);

/* "a list", "a mapping", ..., for messages. */
const char *tgen_json_kind(const json_t *value);

/* tgen_text_unknown, with an object's keys as the names. */
void tgen_json_unknown_key(tgen_error *err, const char *what, const char *word,
                           const json_t *object);

/* Bytes that the value's compact text does not exceed. */
size_t tgen_json_weight(const json_t *value);

/* Compact text that is the same with every version of jansson, whose own reals are not. Caller
 * frees. NULL when memory runs out. */
char *tgen_json_dump(const json_t *value);
bool tgen_json_print(FILE *out, const json_t *value);

#endif
