/* The loop that digests stored bytes. */
#ifndef TGEN_KERNELS_CPU_DIGEST_LOOP_H
#define TGEN_KERNELS_CPU_DIGEST_LOOP_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/wide.h"

TGEN_INLINE uint64_t dot(const uint8_t *bytes, const uint32_t *keys, size_t count) {
    uint64_t sum = 0;
    size_t k = 0;
#ifdef __AVX2__
    tgen_wide sums = {0}, pairs, factors;
    for (; k + sizeof pairs / 4 <= count; k += sizeof pairs / 4) {
        memcpy(&pairs, bytes + 4 * k, sizeof pairs);
        memcpy(&factors, keys + k, sizeof factors);
        sums +=
            MULTIPLY_LOW(pairs, factors) + MULTIPLY_LOW(SWAP_HALVES(pairs), SWAP_HALVES(factors));
    }
    for (int lane = 0; lane < TGEN_WIDE_LANES; lane++)
        sum += sums[lane];
#endif
    for (; k < count; k++) {
        uint32_t word;
        memcpy(&word, bytes + 4 * k, sizeof word);
        sum += (uint64_t)word * keys[k];
    }
    return sum;
}

static uint64_t digest(const tgen_digest_keys *keys, const void *bytes, uint64_t count,
                       uint64_t first) {
    uint64_t sum = 0;
    for (uint64_t done = 0, n; done < count; done += n) {
        const uint8_t *from = (const uint8_t *)bytes + 4 * done;
        size_t column = (first + done) % TGEN_DIGEST_COLUMNS;
        n = count - done < TGEN_DIGEST_COLUMNS - column ? count - done
                                                        : TGEN_DIGEST_COLUMNS - column;
        uint64_t row = n == TGEN_DIGEST_COLUMNS ? dot(from, keys->column, TGEN_DIGEST_COLUMNS)
                                                : dot(from, keys->column + column, n);
        row += keys->ones[column + n] - keys->ones[column];
        sum += row * tgen_digest_row_key((first + done) / TGEN_DIGEST_COLUMNS);
    }
    return sum;
}

#endif
