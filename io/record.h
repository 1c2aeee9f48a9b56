/* Records as JSON: in a sidecar, in an npz entry, or in the header of a safetensors file. The
 * parsers take untrusted bytes from memory. */
#ifndef TGEN_IO_RECORD_H
#define TGEN_IO_RECORD_H

#include "io/format.h"

#include <jansson.h>

enum { TGEN_MAX_RECORD_BYTES = 64 << 20 };

typedef struct {
    char text[17];
} tgen_hex;

tgen_hex tgen_hex_of(uint64_t digest);

/* Takes exactly 16 lower-case digits. `text` may be NULL. */
bool tgen_hex_parse(const char *text, uint64_t *digest);

/* Refuses a version of the layout that is not this program's. */
tgen_status tgen_record_check_version(long long version, tgen_error *err);

/* Adds an upper bound on the size of a record's text, and refuses one beyond the limit. */
tgen_status tgen_record_check_size(const tgen_output *output, uint64_t *overhead, tgen_error *err);

/* The text has the same length before and after the file is finished. Caller frees. */
char *tgen_record_text(const tgen_file *file);

/* Both fill all of `record` but the arrays' digests, and return the whole document in `json`. The
 * caller frees that and the recipe, after a failure too. The second takes the JSON that follows
 * the length at the start of a safetensors file. */
tgen_status tgen_record_parse(const char *text, size_t size, tgen_record *record, json_t **json,
                              tgen_error *err);
tgen_status tgen_safetensors_parse(const char *text, size_t size, tgen_record *record,
                                   json_t **json, tgen_error *err);

/* Checks that a parsed record lists the file's arrays, and takes their digests from it. */
tgen_status tgen_record_attach(tgen_file *file, json_t *json, tgen_error *err);

/* The shape as a list, with the last axis multiplied by `last_factor`. */
json_t *tgen_shape_json(const tgen_array *array, uint64_t last_factor);

/* "low-first" or "high-first": the nibble of a packed array's even elements. Else NULL. */
const char *tgen_nibble_order(const tgen_array *array);

/* "f4x2", "i4x2", "u4x2" or Composable Kernel's "pk_i4". NULL for an array that is not packed. */
const char *tgen_packing_name(const tgen_array *array);

/* The damage of an array whose entry is `found` (maybe NULL) and should be `wanted`. */
tgen_status tgen_entry_differs(const char *name, const json_t *found, const json_t *wanted,
                               tgen_error *err);

#endif
