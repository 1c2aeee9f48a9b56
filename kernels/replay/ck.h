/* Composable Kernel's fills, rotary table and fp8 conversions, defects included. */
#ifndef TGEN_KERNELS_REPLAY_CK_H
#define TGEN_KERNELS_REPLAY_CK_H

#include "kernels/elementary.h"
#include "kernels/step.h"

#define TGEN_TWO_PI_F32 0x1.921fb6p+2f

/* In [0, 1], both ends included. */
TGEN_INLINE float tgen_ck_unit(uint32_t word) { return (float)word * 0x1p-32f; }

/* word mod span, in doubles because no vector unit divides integers. */
TGEN_STEP(ck_int, uint64_t, uint64_t) {
    double word = tgen_u52_to_f64(words[0]), span = tgen_u52_to_f64(step->range.span);
    out[0] = step->range.min + tgen_f64_to_i52(fma(floor(word / span), -span, word));
}

TGEN_STEP(ck_uniform, float, float) {
    out[0] = fmaf(tgen_ck_unit(words[0]), step->f32.scale, step->f32.shift);
}

/* A zero word makes the pair infinite. */
TGEN_STEP(ck_normal_pair, float, float) {
    float u = tgen_ck_unit(words[0]), square = -2 * tgen_log_f32(u);
    float radius =
        (float)step->replay.deviation * sqrtf(u == 0 ? tgen_as_f32(TGEN_INF_F32) : square);
    tgen_sincos_f32 t = tgen_radians_f32(TGEN_TWO_PI_F32 * tgen_ck_unit(words[1]));
    out[0] = tgen_canonical_f32(fmaf(radius, t.cos, (float)step->replay.mean));
    out[1] = tgen_canonical_f32(fmaf(radius, t.sin, (float)step->replay.mean));
}

/* A thread's pair lies a whole launch apart, so each of the two elements gets both words. */
TGEN_STEP(ck_normal, float, float) {
    float pair[2];
    tgen_step_ck_normal_pair(step, at, words, in, pair);
    tgen_at row = tgen_divide(at, step->replay.lanes).quotient;
    out[0] = ((uint32_t)row.base + row.i) & 1 ? pair[1] : pair[0];
}

TGEN_STEP(ck_angle, float, float) {
    float u = tgen_clamp_f32(tgen_ck_unit(words[0]), 0, 0x1.fffffep-1f);
    out[0] = (float)((double)(2 * u) * 0x1.921fb54442d18p+1);
}

/* Through doubles, to land on the correctly rounded result that a good cosf gives. */
TGEN_STEP(ck_wave, float, float) {
    tgen_sincos_f64 t = tgen_radians_f64(in[0]);
    uint32_t sine = 0 - step->wave.sine;
    out[0] =
        tgen_as_f32((tgen_bits_f32((float)t.sin) & sine) | (tgen_bits_f32((float)t.cos) & ~sine));
}

/* Saturating, except that an fnuz type turns infinity into NaN. An OCP NaN keeps its sign. */
TGEN_INLINE uint8_t tgen_ck_encode(const tgen_minifloat *type, float x) {
    uint32_t bits = tgen_bits_f32(x), fnuz = type->least_signed_code;
    uint32_t nan = (0x7f + fnuz) | (bits >> 24 & 0x80), code = tgen_minifloat_encode(type, x);
    return (uint8_t)((bits & ~TGEN_SIGN_F32) + fnuz > TGEN_INF_F32 ? nan : code);
}

TGEN_STEP(ck_encode, float, uint8_t) { out[0] = tgen_ck_encode(&step->ck.type, in[0]); }

/* The table holds every code's value. */
TGEN_STEP(ck_decode, uint8_t, float) { out[0] = ((const float *)step->table)[(int32_t)in[0]]; }

/* Rounds to f32, or to the f16 that `type` is. Unlike the native steps, it keeps a NaN's sign. */
TGEN_STEP(ck_input, double, float) {
    uint32_t half = tgen_bits_f32(tgen_minifloat_snap(&step->ck.type, tgen_round_to_odd(in[0])));
    uint32_t single = tgen_bits_f32(tgen_canonical_f32((float)in[0]));
    uint32_t from_f16 = 0 - step->ck.from_f16;
    uint32_t sign = (uint32_t)(tgen_bits_f64(in[0]) >> 32) & TGEN_SIGN_F32;
    out[0] = tgen_as_f32((half & from_f16) | (single & ~from_f16) | sign);
}

/* The f16 bits of a value that f16 holds exactly. */
TGEN_INLINE uint32_t tgen_ck_f16_bits(float x) {
    uint32_t bits = tgen_bits_f32(x), magnitude = bits & ~TGEN_SIGN_F32;
    uint32_t subnormal = tgen_bits_f32(tgen_as_f32(magnitude) + 0.5f) - tgen_bits_f32(0.5f);
    uint32_t code = magnitude < 113U << 23 ? subnormal : (magnitude - (112U << 23)) >> 13;
    return code | (bits >> 16 & 0x8000);
}

/* CK's prand_generator, with the element's index for `id`, and its software rounding. */
TGEN_STEP(ck_dither, float, uint8_t) {
    const tgen_minifloat *type = &step->ck.type;
    uint32_t bits = tgen_bits_f32(in[0]), magnitude = bits & ~TGEN_SIGN_F32;
    uint32_t from_f16 = 0 - step->ck.from_f16;
    uint32_t v =
        (tgen_ck_f16_bits(in[0]) & from_f16) | (((bits & 0xffff) ^ (bits >> 16)) & ~from_f16);
    v = (v & 31) << 11 | v >> 5;
    uint32_t random =
        v * 0x07000149U ^ 0x13371337U ^ ((uint32_t)at.base + at.i) * 229791U ^ step->ck.seed;

    uint32_t source_bits = 23 - (13 & from_f16), dropped = type->dropped - (13 & from_f16);
    uint32_t exponent = tgen_max_u32(magnitude, type->least_normal) >> 23;
    float unit = tgen_as_f32((exponent - source_bits) << 23);
    float units =
        tgen_clamp_f32(tgen_as_f32(tgen_min_u32(magnitude, TGEN_INF_F32)) / unit, 0, 0x1p24f);
    uint32_t kept = ((uint32_t)(int32_t)units + (random & ((1U << dropped) - 1))) >> dropped
                                                                                         << dropped;
    uint32_t rounded = tgen_bits_f32(tgen_clamp_f32((float)(int32_t)kept * unit, 0, type->max));
    out[0] = tgen_ck_encode(
        type, tgen_as_f32(magnitude < TGEN_INF_F32 ? rounded | (bits & TGEN_SIGN_F32) : bits));
}

#endif
