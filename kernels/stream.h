/* The native stream: tiles of xorshift128 lanes, each seeded by Philox. See docs/stream.md. */
#ifndef TGEN_KERNELS_STREAM_H
#define TGEN_KERNELS_STREAM_H

#include "kernels/portable.h"

enum { TGEN_LANES = 256, TGEN_DRAWS = 64, TGEN_TILE = TGEN_LANES * TGEN_DRAWS };

/* One key has an independent stream for each purpose, so no option disturbs another's draws. */
typedef enum {
    TGEN_STREAM_VALUES,
    TGEN_STREAM_ROUNDING,
    TGEN_STREAM_ZEROS,
    TGEN_STREAM_SPARSE,
    TGEN_STREAM_OUTLIERS,
    TGEN_STREAM_SPECIALS,
    TGEN_STREAM_BLOCKS
} tgen_stream;

typedef struct {
    uint32_t w[4];
} tgen_quad;

#define TGEN_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's finaliser, a bijection. */
TGEN_INLINE uint64_t tgen_mix64(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* MurmurHash3's finaliser, a bijection. */
TGEN_INLINE uint32_t tgen_mix32(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
}

/* For one name, no two seeds share a key. */
TGEN_INLINE uint64_t tgen_stream_key(uint64_t seed, const char *name) {
    uint64_t key = tgen_mix64(seed + TGEN_GOLDEN);
    for (; *name; name++)
        key = tgen_mix64((key ^ (uint8_t)*name) + TGEN_GOLDEN);
    return key;
}

enum { TGEN_PHILOX_ROUNDS = 10 };
#define TGEN_PHILOX_M0 0xd2511f53U
#define TGEN_PHILOX_M1 0xcd9e8d57U
#define TGEN_PHILOX_W0 0x9e3779b9U
#define TGEN_PHILOX_W1 0xbb67ae85U

/* Philox4x32-10 of the counter whose halves are `low` and `high`. */
TGEN_INLINE tgen_quad tgen_philox(uint64_t key, uint64_t low, uint64_t high) {
    uint32_t c0 = (uint32_t)low, c1 = (uint32_t)(low >> 32);
    uint32_t c2 = (uint32_t)high, c3 = (uint32_t)(high >> 32);
    uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
    TGEN_UNROLL
    for (int round = 0; round < TGEN_PHILOX_ROUNDS; round++) {
        uint64_t p = tgen_wide_product(TGEN_PHILOX_M0, c0),
                 q = tgen_wide_product(TGEN_PHILOX_M1, c2);
        c0 = (uint32_t)(q >> 32) ^ c1 ^ k0;
        c1 = (uint32_t)q;
        c2 = (uint32_t)(p >> 32) ^ c3 ^ k1;
        c3 = (uint32_t)p;
        k0 += TGEN_PHILOX_W0;
        k1 += TGEN_PHILOX_W1;
    }
    tgen_quad result = {{c0, c1, c2, c3}};
    return result;
}

/* The counter's high half. Attempt 0 seeds lanes; later attempts are a rejected element's retries.
 */
TGEN_INLINE uint64_t tgen_stream_counter(uint32_t stream, uint32_t attempt) {
    return tgen_join(stream, attempt);
}

/* Marsaglia's xorshift128: the state word that replaces the oldest. */
TGEN_INLINE uint32_t tgen_xorshift(uint32_t oldest, uint32_t newest) {
    uint32_t t = oldest ^ (oldest << 11);
    return t ^ (t >> 8) ^ newest ^ (newest >> 19);
}

enum { TGEN_NEWEST_STREAM = 2 };

TGEN_INLINE uint32_t tgen_stream_factor(uint32_t version) { return version == 2 ? 0x9e3779bbU : 1; }

/* A lane's next four draws. Each is the sum of the two newest state words, which hides the
 * generator's linearity; version 2 first multiplies the newer. Four steps leave the state, oldest
 * first, in its own places. Loops that care for speed pass a constant `version`. */
TGEN_INLINE tgen_quad tgen_stream_draw(tgen_quad *state, uint32_t version) {
    uint32_t a = tgen_xorshift(state->w[0], state->w[3]), b = tgen_xorshift(state->w[1], a);
    uint32_t c = tgen_xorshift(state->w[2], b), d = tgen_xorshift(state->w[3], c);
    uint32_t m = tgen_stream_factor(version);
    tgen_quad draws = {{a * m + state->w[3], b * m + a, c * m + b, d * m + c}};
    tgen_quad next = {{a, b, c, d}};
    *state = next;
    return draws;
}

/* The same in version 1. The state moves alike in both. */
TGEN_INLINE tgen_quad tgen_lane_draw(tgen_quad *state) { return tgen_stream_draw(state, 1); }

#endif
