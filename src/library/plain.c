/* Digests that need no context. */
#include "kernels/digest.h"
#include "library/device.h"

uint64_t tgen_digest_bytes(const void *bytes, size_t size, uint64_t position) {
    return tgen_cpu_digest(NULL, bytes, size, position);
}

uint64_t tgen_digest_named(const char *name, uint64_t digest) {
    return tgen_mix64(digest + tgen_stream_key(0, name));
}
