/* The digest: the sum, modulo 2^64, over each stored byte b at position p, of
 *     (b + 1) * 256^(p mod 4) * column_key(p / 4 mod 256) * row_key(p / 1024).
 * It is linear in the bytes, so a word that two shards share still adds up. The keys are odd, so
 * no change within one word can cancel. */
#ifndef TGEN_KERNELS_DIGEST_H
#define TGEN_KERNELS_DIGEST_H

#include "kernels/stream.h"

enum { TGEN_DIGEST_COLUMNS = 256, TGEN_DIGEST_ROW_BYTES = 4 * TGEN_DIGEST_COLUMNS };

#define TGEN_DIGEST_ONES UINT64_C(0x01010101) /* the "+ 1" of a word's four bytes */

TGEN_INLINE uint32_t tgen_digest_column_key(uint32_t column) { return tgen_mix32(column + 1) | 1; }
TGEN_INLINE uint64_t tgen_digest_row_key(uint64_t row) { return tgen_mix64(row + TGEN_GOLDEN) | 1; }

/* The definition, a byte at a time. Back ends use it for the ragged ends of their whole words. */
TGEN_INLINE uint64_t tgen_digest_plain(const uint8_t *bytes, uint64_t size, uint64_t position) {
    uint64_t sum = 0;
    for (uint64_t p = position; p < position + size; p++)
        sum += ((uint64_t)(bytes[p - position] + 1) << (8 * (p % 4))) *
               tgen_digest_column_key((uint32_t)(p / 4 % TGEN_DIGEST_COLUMNS)) *
               tgen_digest_row_key(p / TGEN_DIGEST_ROW_BYTES);
    return sum;
}

#endif
