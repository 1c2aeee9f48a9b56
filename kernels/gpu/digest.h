/* The digest of bytes in the GPU's memory. */
#ifndef TGEN_KERNELS_GPU_DIGEST_H
#define TGEN_KERNELS_GPU_DIGEST_H

#include "kernels/digest.h"
#include "kernels/gpu/rows.h"

/* The keys of four neighbouring columns. */
struct column_keys {
    uint32_t keys[4];
    uint64_t ones = 0;

    __device__ explicit column_keys(uint64_t first) {
        TGEN_UNROLL
        for (uint32_t k = 0; k < 4; k++) {
            keys[k] = tgen_digest_column_key((uint32_t)first + k);
            ones += TGEN_DIGEST_ONES * keys[k];
        }
    }

    __device__ uint64_t digest(const uint32_t words[4], uint64_t row) const {
        uint64_t sum = ones;
        TGEN_UNROLL
        for (int k = 0; k < 4; k++)
            sum += (uint64_t)words[k] * keys[k];
        return sum * tgen_digest_row_key(row);
    }
};

/* Called by whole groups of 32 threads. */
TGEN_DEVICE void add_to_digest(uint64_t *digest, unsigned long long sum) {
    TGEN_UNROLL
    for (int distance = 1; distance < 32; distance *= 2)
        sum += TGEN_SHUFFLE_XOR(sum, distance);
    if (threadIdx.x % 32 == 0)
        atomicAdd((unsigned long long *)digest, sum);
}

enum { DIGEST_CELL = 16 }; /* bytes, aligned in the stored array, that a thread takes at once */

TGEN_INLINE uint64_t run_cells(const tgen_span &span) { return span.run / DIGEST_CELL + 2; }

/* `bytes` holds the span's runs one after another. */
static __global__ __launch_bounds__(THREADS) void digest_kernel(const tgen_span span,
                                                                const uint8_t *bytes,
                                                                uint64_t *digest) {
    uint32_t cells = (uint32_t)run_cells(span), runs = (uint32_t)span.runs;
    uint32_t items = cells * runs * (uint32_t)span.groups;
    uint64_t sum = 0;
    for (uint32_t item = thread_number(); item < items; item += gridDim.x * THREADS) {
        uint32_t run = item / cells;
        uint64_t first = tgen_place(&span.stored, run / runs, run % runs), end = first + span.run;
        uint64_t cell = (first / DIGEST_CELL + item % cells) * DIGEST_CELL;
        uint64_t from = cell > first ? cell : first;
        uint64_t to = cell + DIGEST_CELL < end ? cell + DIGEST_CELL : end;
        const uint8_t *at = bytes + run * span.run + (from - first);
        if (to - from == DIGEST_CELL && (uintptr_t)at % DIGEST_CELL == 0) {
            packet<uint32_t, 4> words = *(const packet<uint32_t, 4> *)at;
            sum += column_keys(cell / 4 % TGEN_DIGEST_COLUMNS)
                       .digest(words.at, cell / TGEN_DIGEST_ROW_BYTES);
        } else if (from < to) {
            sum += tgen_digest_plain(at, to - from, from);
        }
    }
    add_to_digest(digest, sum);
}

#endif
