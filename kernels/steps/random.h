/* Random bits and the continuous distributions. */
#ifndef TGEN_KERNELS_STEPS_RANDOM_H
#define TGEN_KERNELS_STEPS_RANDOM_H

#include "kernels/elementary.h"
#include "kernels/step.h"

#define TGEN_SQRT_2 0x1.6a09e667f3bcdp+0

/* tgen_join of two neighbours. A CPU's vector loop would take them apart first. */
TGEN_INLINE uint64_t tgen_two_words(const uint32_t words[2]) {
#ifdef __cplusplus
    return tgen_join(words[0], words[1]);
#else
    uint64_t both;
    memcpy(&both, words, sizeof both);
    return both;
#endif
}

/* In [0, 1), exactly. */
TGEN_INLINE float tgen_unit_f32(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24f; }

TGEN_INLINE double tgen_unit_f64(const uint32_t words[2]) {
    return tgen_u64_to_f64(tgen_two_words(words) >> 11) * 0x1p-53;
}

/* In [2^-32, 1), so that its logarithm is neither infinite nor zero. */
TGEN_INLINE float tgen_open_unit_f32(uint32_t word) {
    return fmaf((float)(int32_t)(word >> 1), 0x1.fffffep-32f, 0x1p-32f);
}

/* In [2^-53, 1), exactly. */
TGEN_INLINE double tgen_open_unit_f64(const uint32_t words[2]) {
    return fma(tgen_u52_to_f64(tgen_two_words(words) >> 12), 0x1p-52, 0x1p-53);
}

TGEN_STEP(words, uint32_t, uint32_t) { out[0] = words[0]; }

/* Bytes that compress and deduplicate. Blocks repeat after `distinct` of them, and each is random
 * at its start and zero after that. A copy needs random access, so Philox makes the bytes. */
typedef struct {
    uint64_t counter;
    int32_t kept; /* random bytes left in the block */
} tgen_block_place;

TGEN_INLINE tgen_block_place tgen_block_place_at(const tgen_step *step, tgen_at at) {
    tgen_at quad = {at.base / 4, at.i / 4};
    tgen_split block = tgen_divide(quad, step->blocks.quads);
    uint64_t original = tgen_divide(block.quotient, step->blocks.distinct).remainder;
    tgen_block_place place = {original * step->blocks.quads + block.remainder,
                              (int32_t)step->blocks.random_bytes - 16 * (int32_t)block.remainder};
    return place;
}

/* Keeps the first `kept` bytes of a word. */
TGEN_INLINE uint32_t tgen_keep_bytes(uint32_t word, int32_t kept) {
    uint32_t part = ~(UINT32_MAX << (8 * (kept & 3)));
    return word & (kept > 3 ? UINT32_MAX : kept > 0 ? part : 0);
}

TGEN_STEP(blocks, uint32_t, uint32_t) {
    tgen_block_place place = tgen_block_place_at(step, at);
    tgen_quad random =
        tgen_philox(step->key, place.counter, tgen_stream_counter(TGEN_STREAM_BLOCKS, 0));
    TGEN_UNROLL
    for (int k = 0; k < 4; k++)
        out[k] = tgen_keep_bytes(random.w[k], place.kept - 4 * k);
}

TGEN_STEP(uniform_f32, float, float) {
    float x = fmaf(tgen_unit_f32(words[0]), step->f32.scale, step->f32.shift);
    out[0] = tgen_clamp_f32(x, step->f32.low, step->f32.high);
}

TGEN_STEP(uniform_f64, double, double) {
    double x = fma(tgen_unit_f64(words), step->f64.scale, step->f64.shift);
    out[0] = tgen_clamp_f64(x, step->f64.low, step->f64.high);
}

/* Box-Muller's radius over sqrt 2, which is folded into `scale`. It reaches 6.66 deviations. */
TGEN_INLINE float tgen_normal_radius(uint32_t word) {
    return tgen_sqrt_moderate(-tgen_log_f32(tgen_open_unit_f32(word)));
}

/* The angle is drawn within 45 degrees of an axis, which needs no reduction; one bit then swaps the
 * pair and another negates it, which covers the circle. */
TGEN_INLINE void tgen_normal_turn(const tgen_step *step, float radius, uint32_t w, float out[2]) {
    radius = tgen_as_f32(tgen_bits_f32(radius * step->f32.scale) ^ (w & TGEN_SIGN_F32));
    tgen_sincos_f32 t = tgen_quarter_f32(tgen_as_f32(tgen_and_or(w, 0x7fffff, 0x3f800001)) - 1.5f);
    float x = fmaf(radius, t.cos, step->f32.shift), y = fmaf(radius, t.sin, step->f32.shift);
    tgen_swap_on_bit_30(w, x, y, out);
}

TGEN_STEP(normal_f32, float, float) {
    tgen_normal_turn(step, tgen_normal_radius(words[0]), words[1], out);
}

/* The same with 52-bit uniforms. The radius reaches 8.57 standard deviations. */
TGEN_INLINE void tgen_normal_turn_f64(double radius, double shift, uint64_t w, double out[2]) {
    radius = tgen_as_f64(tgen_bits_f64(radius) ^ (w >> 63 << 63));
    tgen_sincos_f64 t = tgen_quarter_f64(tgen_as_f64((w << 12 >> 12) | 0x3ff0000000000001) - 1.5);
    double x = fma(radius, t.cos, shift), y = fma(radius, t.sin, shift);
    bool swap = (w >> 62 & 1) != 0;
    out[0] = swap ? y : x;
    out[1] = swap ? x : y;
}

TGEN_INLINE void tgen_normal_pair_f64(const uint32_t words[4], double scale, double shift,
                                      double out[2]) {
    double radius = sqrt(-tgen_log_f64(tgen_open_unit_f64(words)));
    tgen_normal_turn_f64(radius * scale, shift, tgen_two_words(words + 2), out);
}

TGEN_STEP(normal_f64, double, double) {
    tgen_normal_pair_f64(words, step->f64.scale, step->f64.shift, out);
}

TGEN_STEP(exponential_f32, float, float) {
    out[0] = -tgen_log_f32(tgen_open_unit_f32(words[0])) * step->f32.scale;
}

TGEN_STEP(exponential_f64, double, double) {
    out[0] = -tgen_log_f64(tgen_open_unit_f64(words)) * step->f64.scale;
}

TGEN_STEP(exp_f32, float, float) { out[0] = tgen_exp_f32(in[0]); }
TGEN_STEP(exp_f64, double, double) { out[0] = tgen_exp_f64(in[0]); }

/* The truncated normal, by Robert's three proposals. The host picks one that accepts at least 45%
 * of the time, wherever the bounds lie. */

TGEN_INLINE double tgen_truncated_value(const tgen_step *step, double z) {
    const tgen_affine_f64 *map = &step->truncated.map;
    return tgen_clamp_f64(fma(z, map->scale, map->shift), map->low, map->high);
}

TGEN_INLINE bool tgen_first_within(const tgen_step *step, double first, double second,
                                   double *out) {
    double from = step->truncated.from, to = step->truncated.to;
    double z = tgen_clamp_f64(first, from, to) == first ? first : second;
    *out = tgen_truncated_value(step, z);
    return tgen_clamp_f64(z, from, to) == z;
}

/* Wide bounds about the mean: the first of a pair of normals that lies within them. */
TGEN_RETRY_STEP(truncated_centre, double) {
    double pair[2];
    tgen_normal_pair_f64(words, TGEN_SQRT_2, 0, pair);
    return tgen_first_within(step, pair[0], pair[1], out);
}

/* Close bounds: a uniform proposal. The density is highest at `peak`. */
TGEN_RETRY_STEP(truncated_narrow, double) {
    double from = step->truncated.from, peak = step->truncated.peak;
    double z = fma(tgen_unit_f64(words), step->truncated.to - from, from);
    out[0] = tgen_truncated_value(step, z);
    return (z - peak) * (z + peak) <= -2 * tgen_log_f64(tgen_open_unit_f64(words + 2));
}

/* Wide bounds above the mean: an exponential proposal. */
TGEN_RETRY_STEP(truncated_tail, double) {
    double rate = step->truncated.rate;
    double z = step->truncated.from - tgen_log_f64(tgen_open_unit_f64(words)) / rate;
    double limit = -2 * tgen_log_f64(tgen_open_unit_f64(words + 2));
    out[0] = tgen_truncated_value(step, z);
    return (z - rate) * (z - rate) <= (z <= step->truncated.to ? limit : -1);
}

#endif
