/* Philox for many counters at once. Compilers do not find x86's widening multiply in plain C, so
 * there the rounds are written with it; elsewhere this is a loop around tgen_philox. */
#ifndef TGEN_KERNELS_CPU_PHILOX_H
#define TGEN_KERNELS_CPU_PHILOX_H

#include "kernels/cpu/loops.h"

/* tgen_philox_unit replaces TGEN_LOOP_UNIT counters with their results. Word i of number k is at
 * words[i * stride + k]. */

#ifdef __AVX2__
#include <immintrin.h>

/* Each 64-bit lane holds one word in its low half. The multiply ignores the high half, so nothing
 * needs to be cleared between rounds. */
#ifdef __AVX512F__
typedef uint64_t tgen_wide __attribute__((vector_size(64)));
#define MULTIPLY_LOW(a, m) ((tgen_wide)_mm512_mul_epu32((__m512i)(a), _mm512_set1_epi64(m)))
#define SWAP_HALVES(a) ((tgen_wide)_mm512_shuffle_epi32((__m512i)(a), _MM_PERM_CDAB))
#else
typedef uint64_t tgen_wide __attribute__((vector_size(32)));
#define MULTIPLY_LOW(a, m) ((tgen_wide)_mm256_mul_epu32((__m256i)(a), _mm256_set1_epi64x(m)))
#define SWAP_HALVES(a) ((tgen_wide)_mm256_shuffle_epi32((__m256i)(a), 0xb1))
#endif

TGEN_INLINE void tgen_philox_round(tgen_wide c[4], uint64_t key, uint32_t round) {
    tgen_wide p = MULTIPLY_LOW(c[0], TGEN_PHILOX_M0), q = MULTIPLY_LOW(c[2], TGEN_PHILOX_M1);
    c[0] = SWAP_HALVES(q) ^ (c[1] ^ (key + (uint64_t)round * TGEN_PHILOX_W0));
    c[2] = SWAP_HALVES(p) ^ (c[3] ^ ((key >> 32) + (uint64_t)round * TGEN_PHILOX_W1));
    c[1] = q;
    c[3] = p;
}

TGEN_INLINE void tgen_philox_unit(uint64_t key, uint32_t *words, size_t stride) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k += sizeof(tgen_wide) / sizeof *words) {
        tgen_wide even[4], odd[4];
        TGEN_UNROLL
        for (size_t i = 0; i < 4; i++) {
            memcpy(&even[i], words + i * stride + k, sizeof even[i]);
            odd[i] = even[i] >> 32;
        }
        TGEN_UNROLL
        for (uint32_t round = 0; round < TGEN_PHILOX_ROUNDS; round++) {
            tgen_philox_round(even, key, round);
            tgen_philox_round(odd, key, round);
        }
        TGEN_UNROLL
        for (size_t i = 0; i < 4; i++) {
            tgen_wide both = (even[i] & UINT32_MAX) | odd[i] << 32;
            memcpy(words + i * stride + k, &both, sizeof both);
        }
    }
}

#else

TGEN_INLINE void tgen_philox_unit(uint64_t key, uint32_t *words, size_t stride) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
        tgen_quad result = tgen_philox(key, tgen_join(words[k], words[stride + k]),
                                       tgen_join(words[2 * stride + k], words[3 * stride + k]));
        for (size_t i = 0; i < 4; i++)
            words[i * stride + k] = result.w[i];
    }
}

#endif
#endif
