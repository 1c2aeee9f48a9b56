/* Counts, digests and paths as the program's reports and records spell them. */
#ifndef TGEN_BASE_VALUES_H
#define TGEN_BASE_VALUES_H

#include "base/text.h"

#include <jansson.h>

/* A count is a number, or a text from 2^63 on. */
json_t *tgen_count_to_json(uint64_t count);
json_t *tgen_counts_to_json(const uint64_t *counts, int count);
bool tgen_count_from_json(const json_t *value, uint64_t *count);
bool tgen_counts_from_json(const json_t *list, int count, uint64_t *counts);

/* A digest is exactly 16 lower-case hex digits. `text` may be NULL. */
enum { TGEN_DIGEST_DIGITS = 16 };
tgen_short_text tgen_text_of_digest(uint64_t digest);
bool tgen_digest_parse(const char *text, uint64_t *digest);
json_t *tgen_digest_to_json(uint64_t digest);

/* Any bytes, such as a path, as a JSON string: what is not UTF-8 becomes '?'. */
json_t *tgen_text_to_json(const char *text);

#endif
