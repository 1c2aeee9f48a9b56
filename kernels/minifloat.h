/* Floats narrower than f32, encoded and decoded without branches. */
#ifndef TGEN_KERNELS_MINIFLOAT_H
#define TGEN_KERNELS_MINIFLOAT_H

#include "base/encoder.h"
#include "kernels/portable.h"

typedef struct {
    uint32_t dropped;       /* mantissa bits that f32 has and the type lacks */
    uint32_t rebias;        /* 127 - bias, in f32's exponent field */
    uint32_t least_normal;  /* as f32 bits */
    float tiny;             /* the least subnormal */
    float rounder;          /* 2^23 x tiny: adding it rounds a subnormal to its code */
    float max;              /* the largest finite value */
    uint32_t max_code;      /* and its code */
    uint32_t overflow_code; /* max_code when saturating, else the next code: inf or NaN */
    uint32_t nan_code;
    uint32_t sign_code;         /* the sign bit */
    uint32_t sign_shift;        /* from f32's sign bit down to that */
    uint32_t least_signed_code; /* 1 where zero has no sign, else 0 */
    uint32_t overflow_bits;     /* what overflow_code decodes to, as f32 bits */
    tgen_encoder encoder;
} tgen_minifloat;

/* The code of a magnitude, rounded to nearest, ties to even, with no upper limit. */
TGEN_INLINE uint32_t tgen_minifloat_round(const tgen_minifloat *type, uint32_t magnitude) {
    uint32_t below_half = (1U << (type->dropped - 1)) - 1, odd = (magnitude >> type->dropped) & 1;
    uint32_t normal = (magnitude - type->rebias + below_half + odd) >> type->dropped;
    uint32_t subnormal =
        tgen_bits_f32(tgen_as_f32(magnitude) + type->rounder) - tgen_bits_f32(type->rounder);
    return (int32_t)magnitude < (int32_t)type->least_normal ? subnormal : normal;
}

TGEN_INLINE uint32_t tgen_minifloat_encode(const tgen_minifloat *type, float x) {
    uint32_t bits = tgen_bits_f32(x), magnitude = bits & ~TGEN_SIGN_F32;
    uint32_t code = tgen_min_u32(tgen_minifloat_round(type, magnitude), type->overflow_code);
    uint32_t sign = (bits >> type->sign_shift) & type->sign_code;
    code |= (int32_t)code < (int32_t)type->least_signed_code ? 0 : sign;
    return x != x ? type->nan_code : code;
}

/* The value of x's code. */
TGEN_INLINE float tgen_minifloat_snap(const tgen_minifloat *type, float x) {
    uint32_t bits = tgen_bits_f32(x), magnitude = bits & ~TGEN_SIGN_F32;
    uint32_t code = tgen_minifloat_round(type, magnitude);
    uint32_t subnormal = tgen_bits_f32(tgen_as_f32(magnitude) + type->rounder - type->rounder);
    uint32_t value = (int32_t)magnitude < (int32_t)type->least_normal
                         ? subnormal
                         : (code << type->dropped) + type->rebias;
    value = (int32_t)code > (int32_t)type->max_code ? type->overflow_bits : value;
    value |= (int32_t)code < (int32_t)type->least_signed_code ? 0 : bits & TGEN_SIGN_F32;
    return tgen_canonical_f32(x != x ? x : tgen_as_f32(value));
}

/* One of x's two neighbours in the type, the upper with the chance that keeps the mean at x. */
TGEN_INLINE float tgen_minifloat_dither(const tgen_minifloat *type, float x, uint32_t word) {
    uint32_t bits = tgen_bits_f32(x), magnitude = bits & ~TGEN_SIGN_F32;
    uint32_t normal = (magnitude + (word >> (32 - type->dropped))) >> type->dropped
                                                                          << type->dropped;
    /* A type with f32's own exponent range needs no separate rule for subnormals. */
    uint32_t boundary = type->rebias ? type->least_normal : 0;
    float unit = tgen_as_f32(type->rebias ? tgen_bits_f32(type->tiny) : 0x3f800000);
    float units = tgen_as_f32(magnitude) * (1.0f / unit);
    float whole = floorf(units), chance = (float)(int32_t)(word >> 8) * 0x1p-24f;
    float subnormal = (chance < units - whole ? whole + 1.0f : whole) * unit;
    uint32_t value = (int32_t)magnitude < (int32_t)boundary ? tgen_bits_f32(subnormal) : normal;
    return x != x ? x : tgen_as_f32(value | (bits & TGEN_SIGN_F32));
}

/* Overflow gives infinity. */
TGEN_INLINE uint32_t tgen_bf16_encode(float x) {
    uint32_t bits = tgen_bits_f32(x);
    return (x != x ? TGEN_NAN_F32 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

/* Ties go up, and anything below 2^-127 gives code 0. */
TGEN_INLINE uint32_t tgen_e8m0_encode(float x, uint32_t overflow_code) {
    uint32_t magnitude = tgen_bits_f32(x) & ~TGEN_SIGN_F32;
    uint32_t code = (int32_t)magnitude < 0x600000 ? 0 : (magnitude + 0x400000) >> 23;
    return x != x ? 0xff : tgen_min_u32(code, overflow_code);
}

TGEN_INLINE float tgen_e8m0_decode(uint32_t code) {
    return tgen_as_f32(code == 0xff ? TGEN_NAN_F32 : tgen_max_u32(code << 23, 0x400000));
}

/* Rounds to the neighbour with an odd mantissa, unless exact. Rounding that to a narrower type is
 * the same as rounding the double itself. */
TGEN_INLINE float tgen_round_to_odd(double x) {
    float nearest = (float)x;
    double back = nearest;
    /* The sign of a difference, scaled so that f32 can tell it from zero. */
    float excess = (float)((fabs(back) - fabs(x)) * 0x1p100);
    uint32_t bits = tgen_bits_f32(nearest) - (excess > 0 ? 1 : 0);
    return tgen_canonical_f32(tgen_as_f32(bits | (excess > 0 ? 1 : 0) | (excess < 0 ? 1 : 0)));
}

#endif
