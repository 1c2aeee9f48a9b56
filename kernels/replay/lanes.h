/* The engines that step a state: CK's xorshift128, XORWOW and MRG32k3a. Each output row takes a
 * group of words from every lane. Rows are cut into segments, and a strand (one lane in one
 * segment) jumps to its start and then steps, so strands are independent of each other.
 *
 * The engine's table holds every lane's first state, a word at a time, and after that the jump to
 * each segment. Functions here work on `width` strands side by side, as a vector unit needs. */
#ifndef TGEN_KERNELS_REPLAY_LANES_H
#define TGEN_KERNELS_REPLAY_LANES_H

#include "kernels/replay/engine.h"

#define TGEN_MRG_M1 4294967087U
#define TGEN_MRG_M2 4294944443U
#define TGEN_XORWOW_STEP 362437U

enum { TGEN_STATE_WORDS = 6, TGEN_SEGMENT_ROWS = 1024 };

#if defined(__HIP__) || defined(__CUDACC__)
enum { TGEN_STRANDS = 4 };
#else
enum { TGEN_STRANDS = 64 };
#endif

/* Oldest word first. XORWOW's sixth is its counter; MRG32k3a has two recurrences of three. */
typedef uint32_t tgen_strands[TGEN_STATE_WORDS][TGEN_STRANDS];

/* For the xorshifts, x^steps modulo the characteristic polynomial, then steps mod 2^32 in word 5.
 * For MRG32k3a, its two 3 x 3 matrices to that power. */
typedef struct {
    uint32_t w[18];
} tgen_jump;

/* The rows that hold words [first, first + count), and the jump to the first of them. */
typedef struct {
    uint64_t first, count;
    uint64_t first_row, rows;   /* not counting repeats */
    uint32_t first_lane, lanes; /* fewer than all only within one row */
    tgen_jump jump;
} tgen_lanes_batch;

/* How many segments the table has jumps for: enough for 2^24 words, and 64 at least. */
TGEN_INLINE uint32_t tgen_lanes_segments(const tgen_engine *engine) {
    return tgen_max_u32((1U << 24) / TGEN_SEGMENT_ROWS / engine->lanes + 2, 64);
}

TGEN_INLINE const tgen_jump *tgen_lanes_jumps(const tgen_engine *engine) {
    return (const tgen_jump *)(engine->table + (size_t)TGEN_STATE_WORDS * engine->lanes);
}

/* x mod m for m = 2^32 - c, with c < 2^15: 2^32 is c there, so high halves fold down. */
TGEN_INLINE uint32_t tgen_mrg_reduce(uint64_t x, uint32_t m) {
    uint32_t c = 0 - m;
    x = (uint64_t)(uint32_t)(x >> 32) * c + (uint32_t)x;
    uint32_t low = (uint32_t)x, sum = low + (uint32_t)(x >> 32) * c;
    return (sum < low ? 1 : 0) | (sum >= m ? 1 : 0) ? sum + c : sum;
}

/* a . b mod m, for three terms whose b are `stride` apart. */
TGEN_INLINE uint32_t tgen_mrg_dot(const uint32_t *a, uint32_t b0, uint32_t b1, uint32_t b2,
                                  uint32_t m) {
    uint64_t sum = (uint64_t)a[0] * b0;
    sum = (uint64_t)a[1] * b1 + tgen_mrg_reduce(sum, m);
    return tgen_mrg_reduce((uint64_t)a[2] * b2 + tgen_mrg_reduce(sum, m), m);
}

TGEN_INLINE int tgen_lanes_linear_words(tgen_engine_kind kind) {
    return kind == TGEN_ENGINE_CK ? 4 : 5;
}

/* Steps the linear part of a xorshift's strand k, and gives its newest word. */
TGEN_INLINE uint32_t tgen_lanes_shift(tgen_engine_kind kind, tgen_strands s, int k) {
    int last = tgen_lanes_linear_words(kind) - 1;
    uint32_t t = s[0][k] ^ (s[0][k] >> 2), newest = s[last][k];
    newest = kind == TGEN_ENGINE_CK ? tgen_xorshift(s[0][k], newest)
                                    : newest ^ (newest << 4) ^ t ^ (t << 1);
    TGEN_UNROLL
    for (int i = 0; i < last; i++)
        s[i][k] = s[i + 1][k];
    return s[last][k] = newest;
}

TGEN_INLINE uint32_t tgen_lanes_next(tgen_engine_kind kind, tgen_strands s, int k) {
    if (kind == TGEN_ENGINE_CK)
        return tgen_lanes_shift(kind, s, k);
    if (kind == TGEN_ENGINE_XORWOW)
        return tgen_lanes_shift(kind, s, k) + (s[5][k] += TGEN_XORWOW_STEP);
    /* A seed can leave a state word above m1, so the subtrahend starts from a multiple of it. */
    uint64_t p = UINT64_C(1403580) * s[1][k] + (UINT64_C(1) << 21) * TGEN_MRG_M1 -
                 UINT64_C(810728) * s[0][k];
    uint64_t q = UINT64_C(527612) * s[5][k] + (UINT64_C(1) << 21) * TGEN_MRG_M2 -
                 UINT64_C(1370589) * s[3][k];
    s[0][k] = s[1][k];
    s[1][k] = s[2][k];
    s[2][k] = tgen_mrg_reduce(p, TGEN_MRG_M1);
    s[3][k] = s[4][k];
    s[4][k] = s[5][k];
    s[5][k] = tgen_mrg_reduce(q, TGEN_MRG_M2);
    return s[2][k] - s[5][k] + (s[2][k] <= s[5][k] ? TGEN_MRG_M1 : 0);
}

/* The state after a jump is the xor of the states, step by step, that its polynomial selects. */
TGEN_INLINE void tgen_lanes_jump_linear(tgen_engine_kind kind, tgen_strands s, int width,
                                        const tgen_jump *jump) {
    const int words = tgen_lanes_linear_words(kind);
    tgen_strands sum = {{0}};
    TGEN_UNROLL
    for (int word = 0; word < words; word++)
        for (uint32_t bits = jump->w[word], bit = 0; bit < 32; bit++, bits >>= 1)
            for (int k = 0; k < width; k++) {
                TGEN_UNROLL
                for (int i = 0; i < words; i++)
                    sum[i][k] ^= s[i][k] & (0 - (bits & 1));
                tgen_lanes_shift(kind, s, k);
            }
    for (int k = 0; k < width; k++) {
        TGEN_UNROLL
        for (int i = 0; i < words; i++)
            s[i][k] = sum[i][k];
        s[5][k] += TGEN_XORWOW_STEP * jump->w[5];
    }
}

TGEN_INLINE void tgen_lanes_jump(tgen_engine_kind kind, tgen_strands s, int width,
                                 const tgen_jump *jump) {
    if (kind != TGEN_ENGINE_MRG) {
        tgen_lanes_jump_linear(kind, s, width, jump);
        return;
    }
    for (int k = 0; k < width; k++) {
        uint32_t a0 = s[0][k], a1 = s[1][k], a2 = s[2][k], b0 = s[3][k], b1 = s[4][k], b2 = s[5][k];
        TGEN_UNROLL
        for (size_t i = 0; i < 3; i++) {
            s[i][k] = tgen_mrg_dot(jump->w + 3 * i, a0, a1, a2, TGEN_MRG_M1);
            s[3 + i][k] = tgen_mrg_dot(jump->w + 9 + 3 * i, b0, b1, b2, TGEN_MRG_M2);
        }
    }
}

/* Sets the strands of the lanes from `lane` on to the start of one of the batch's segments. */
TGEN_INLINE void tgen_lanes_start(tgen_engine_kind kind, const tgen_engine *engine,
                                  const tgen_lanes_batch *batch, uint32_t lane, uint32_t segment,
                                  tgen_strands s, int width) {
    TGEN_UNROLL
    for (int i = 0; i < TGEN_STATE_WORDS; i++)
        for (int k = 0; k < width; k++)
            s[i][k] =
                engine
                    ->table[(size_t)i * engine->lanes + tgen_min_u32(lane + k, engine->lanes - 1)];
    if (batch->first_row != 0)
        tgen_lanes_jump(kind, s, width, &batch->jump);
    if (segment != 0)
        tgen_lanes_jump(kind, s, width, tgen_lanes_jumps(engine) + segment);
}

/* Makes one segment of `width` lanes. `out` holds the batch's words. */
TGEN_INLINE void tgen_lanes_run(tgen_engine_kind kind, const tgen_engine *engine,
                                const tgen_lanes_batch *batch, uint32_t lane, uint32_t segment,
                                uint32_t *out, int width) {
    tgen_strands s;
    tgen_lanes_start(kind, engine, batch, lane, segment, s, width);
    const uint64_t group = engine->group, row_words = group * engine->lanes, count = batch->count;
    const uint32_t repeat = engine->repeat, live = tgen_min_u32(width, engine->lanes - lane);
    uint64_t row = (uint64_t)segment * TGEN_SEGMENT_ROWS, left = batch->rows - row;
    /* Wraps for words before the batch, which the comparison with `count` then leaves out. */
    uint64_t at = (batch->first_row + row) * repeat * row_words + lane * group - batch->first;
    for (left = left < TGEN_SEGMENT_ROWS ? left : (uint64_t)TGEN_SEGMENT_ROWS; left;
         left--, at += repeat * row_words)
        for (uint64_t word = 0; word < group; word++) {
            uint32_t drawn[TGEN_STRANDS];
            for (int k = 0; k < width; k++)
                drawn[k] = tgen_lanes_next(kind, s, k);
            for (uint64_t copy = 0, to = at + word; copy < repeat; copy++, to += row_words)
                if (group == 1 && live == (uint32_t)width && to < count && to + width <= count)
                    for (int k = 0; k < width; k++)
                        out[to + k] = drawn[k];
                else
                    for (int k = 0; k < width; k++)
                        if ((uint32_t)k < live && to + k * group < count)
                            out[to + k * group] = drawn[k];
        }
}

#endif
