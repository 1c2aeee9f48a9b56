/* x86's vectors of 64-bit lanes, for their widening multiply: compilers use it poorly, or not at
 * all, from plain C. */
#ifndef TGEN_KERNELS_CPU_WIDE_H
#define TGEN_KERNELS_CPU_WIDE_H

#ifdef __AVX2__
#include <immintrin.h>
#include <stdint.h>

/* MULTIPLY_LOW ignores the high half of each lane. JOIN makes a lane of two low halves. */
#ifdef __AVX512F__
typedef uint64_t tgen_wide __attribute__((vector_size(64)));
#define MULTIPLY_LOW(a, b) ((tgen_wide)_mm512_mul_epu32((__m512i)(a), (__m512i)(b)))
#define SWAP_HALVES(a) ((tgen_wide)_mm512_shuffle_epi32((__m512i)(a), _MM_PERM_CDAB))
#define JOIN(a, b) _mm512_mask_blend_epi32(0xaaaa, (__m512i)(a), (__m512i)SWAP_HALVES(b))
#else
typedef uint64_t tgen_wide __attribute__((vector_size(32)));
#define MULTIPLY_LOW(a, b) ((tgen_wide)_mm256_mul_epu32((__m256i)(a), (__m256i)(b)))
#define SWAP_HALVES(a) ((tgen_wide)_mm256_shuffle_epi32((__m256i)(a), 0xb1))
#define JOIN(a, b) _mm256_blend_epi32((__m256i)(a), (__m256i)SWAP_HALVES(b), 0xaa)
#endif

enum { TGEN_WIDE_LANES = sizeof(tgen_wide) / sizeof(uint64_t) };

#endif
#endif
