/* Philox for many counters at once: on x86 in its own vectors, elsewhere a loop around tgen_philox.
 */
#ifndef TGEN_KERNELS_CPU_PHILOX_H
#define TGEN_KERNELS_CPU_PHILOX_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/wide.h"

/* The halves of counters, which tgen_philox_unit replaces with those of their results. */
typedef struct {
    _Alignas(64) uint64_t low[TGEN_LOOP_UNIT], high[TGEN_LOOP_UNIT];
} tgen_counters;

#ifdef __AVX2__

enum { TGEN_PHILOX_SETS = 2 }; /* in flight, to hide the multiply's latency */

/* Each lane holds one word in its low half, and nothing needs to clear the high one. */
TGEN_INLINE void tgen_philox_round(tgen_wide c[4], uint64_t key, uint32_t round) {
    tgen_wide p = MULTIPLY_LOW(c[0], (tgen_wide){0} + TGEN_PHILOX_M0);
    tgen_wide q = MULTIPLY_LOW(c[2], (tgen_wide){0} + TGEN_PHILOX_M1);
    c[0] = SWAP_HALVES(q) ^ (c[1] ^ (key + (uint64_t)round * TGEN_PHILOX_W0));
    c[2] = SWAP_HALVES(p) ^ (c[3] ^ ((key >> 32) + (uint64_t)round * TGEN_PHILOX_W1));
    c[1] = q;
    c[3] = p;
}

TGEN_INLINE void tgen_philox_unit(uint64_t key, tgen_counters *unit) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k += (size_t)TGEN_PHILOX_SETS * TGEN_WIDE_LANES) {
        tgen_wide *low = (tgen_wide *)(unit->low + k), *high = (tgen_wide *)(unit->high + k);
        tgen_wide c[TGEN_PHILOX_SETS][4];
        TGEN_UNROLL
        for (size_t set = 0; set < TGEN_PHILOX_SETS; set++) {
            c[set][1] = SWAP_HALVES(c[set][0] = low[set]);
            c[set][3] = SWAP_HALVES(c[set][2] = high[set]);
        }
        TGEN_UNROLL
        for (uint32_t round = 0; round < TGEN_PHILOX_ROUNDS; round++) {
            TGEN_UNROLL
            for (size_t set = 0; set < TGEN_PHILOX_SETS; set++)
                tgen_philox_round(c[set], key, round);
        }
        TGEN_UNROLL
        for (size_t set = 0; set < TGEN_PHILOX_SETS; set++) {
            low[set] = (tgen_wide)JOIN(c[set][0], c[set][1]);
            high[set] = (tgen_wide)JOIN(c[set][2], c[set][3]);
        }
    }
}

#else

TGEN_INLINE void tgen_philox_unit(uint64_t key, tgen_counters *unit) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
        tgen_quad result = tgen_philox(key, unit->low[k], unit->high[k]);
        unit->low[k] = tgen_join(result.w[0], result.w[1]);
        unit->high[k] = tgen_join(result.w[2], result.w[3]);
    }
}

#endif

/* Writes the first `each` words of every result. */
TGEN_INLINE void tgen_store_words(const tgen_counters *unit, size_t each,
                                  uint32_t *restrict words) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
        memcpy(words + k * each, &unit->low[k], each == 1 ? 4 : 8);
        if (each == 4)
            memcpy(words + k * each + 2, &unit->high[k], 8);
    }
}

#endif
