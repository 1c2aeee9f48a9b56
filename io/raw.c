/* Raw: an array's little-endian bytes and nothing else. */
#include "io/loose.h"

static size_t no_prefix(const tgen_array *array, char *out) {
    (void)array;
    (void)out;
    return 0;
}

const tgen_format tgen_raw = {
    .name = "raw", .extensions = "raw bin dat", .prefix = no_prefix, TGEN_LOOSE_METHODS};
