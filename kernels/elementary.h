/* Logarithm, exponential, sine and cosine from correctly rounded operations alone, so that every
 * device gives the same bits. tools/polynomials.py derives the coefficients, and
 * tests/unit/test_elementary.c holds each function to the worst error stated here. */
#ifndef TGEN_KERNELS_ELEMENTARY_H
#define TGEN_KERNELS_ELEMENTARY_H

#include "kernels/portable.h"

typedef struct {
    float sin, cos;
} tgen_sincos_f32;

typedef struct {
    double sin, cos;
} tgen_sincos_f64;

/* For positive normal x; within 1.5 ulp. Splits x = 2^e (1 + f), with 1 + f in [sqrt 1/2, sqrt 2).
 */
TGEN_INLINE float tgen_log_f32(float x) {
    uint32_t exponent = (tgen_bits_f32(x) - 0x3f3504f3U) & 0xff800000U;
    float f = tgen_as_f32(tgen_bits_f32(x) - exponent) - 1.0f;
    float p = fmaf(0x1.6fcd4cp-4f, f, -0x1.277668p-3f);
    p = fmaf(p, f, 0x1.30d15ap-3f);
    p = fmaf(p, f, -0x1.52fb0ap-3f);
    p = fmaf(p, f, 0x1.98da1ep-3f);
    p = fmaf(p, f, -0x1.0006c6p-2f);
    p = fmaf(p, f, 0x1.5556e8p-2f);
    p = fmaf(p, f, -0x1.fffff4p-2f);
    return fmaf((float)(int32_t)exponent, 0x1.62e43p-24f, fmaf(p * f, f, f));
}

/* For positive normal x; within 1.5 ulp. log(1 + f) = 2 atanh(s), with s = f / (2 + f). */
TGEN_INLINE double tgen_log_f64(double x) {
    uint64_t biased = (tgen_bits_f64(x) + UINT64_C(0x00095f619980c433)) >> 52;
    double e = tgen_u52_to_f64(biased) - 1023;
    double f = tgen_as_f64(tgen_bits_f64(x) - ((biased - 1023) << 52)) - 1;
    double s = f / (2 + f), z = s * s;
    double p = fma(0x1.2f0562faa464bp-3, z, 0x1.39a1bac48dcfcp-3);
    p = fma(p, z, 0x1.74663ee7f0ed9p-3);
    p = fma(p, z, 0x1.c71c52095f506p-3);
    p = fma(p, z, 0x1.24924941f1229p-2);
    p = fma(p, z, 0x1.999999997fdb8p-2);
    p = fma(p, z, 0x1.5555555555592p-1);
    return fma(e, 0x1.62e42fefa39efp-1, fma(s, fma(p, z, -f), f));
}

#define TGEN_LOG2_E_F32 0x1.715476p+0f

/* e^x / 2^n, where n is x log2 e rounded to a whole number. */
TGEN_INLINE float tgen_exp_rest_f32(float x, float n) {
    float r = fmaf(n, 0x1.05c61p-29f, fmaf(n, -0x1.62e43p-1f, x));
    float p = fmaf(0x1.6a55a2p-10f, r, 0x1.1208ecp-7f);
    p = fmaf(p, r, 0x1.5557b6p-5f);
    p = fmaf(p, r, 0x1.5554e0p-3f);
    p = fmaf(p, r, 0x1.fffffep-2f);
    return fmaf(fmaf(p, r, 1.0f), r, 1.0f);
}

/* For any x but NaN; within 1.5 ulp. 2^n is applied in two halves so that subnormal and infinite
 * results come out of the last product. */
TGEN_INLINE float tgen_exp_f32(float x) {
    x = tgen_clamp_f32(x, -105.0f, 89.0f);
    float n = rintf(x * TGEN_LOG2_E_F32), p = tgen_exp_rest_f32(x, n);
    uint32_t both = (uint32_t)((int32_t)n + 2 * 127), half = both >> 1;
    return p * tgen_as_f32(half << 23) * tgen_as_f32((both - half) << 23);
}

/* For any x but NaN; within 1.5 ulp. */
TGEN_INLINE double tgen_exp_f64(double x) {
    x = tgen_clamp_f64(x, -750, 710);
    double n = rint(x * 0x1.71547652b82fep+0);
    double r = fma(n, -0x1.abc9e3b39803fp-56, fma(n, -0x1.62e42fefa39efp-1, x));
    double p = fma(0x1.ad3b9d500d5d5p-26, r, 0x1.2890a214512bfp-22);
    p = fma(p, r, 0x1.71df20683d57fp-19);
    p = fma(p, r, 0x1.a019b9e970c74p-16);
    p = fma(p, r, 0x1.a01a0144fe375p-13);
    p = fma(p, r, 0x1.6c16c178492d6p-10);
    p = fma(p, r, 0x1.111111111dbe7p-7);
    p = fma(p, r, 0x1.5555555553e31p-5);
    p = fma(p, r, 0x1.5555555555537p-3);
    p = fma(p, r, 0x1.0000000000001p-1);
    p = fma(fma(p, r, 1.0), r, 1.0);
    uint64_t both = tgen_f64_to_i52(n) + 2046, half = both >> 1;
    return p * tgen_as_f64(half << 52) * tgen_as_f64((both - half) << 52);
}

/* Of x quarter turns, |x| <= 1/2; within 2 ulp. */
TGEN_INLINE tgen_sincos_f32 tgen_quarter_f32(float x) {
    float z = x * x;
    float s = fmaf(-0x1.2d9302p-8f, z, 0x1.465e92p-4f);
    s = fmaf(s, z, -0x1.4abbbap-1f);
    s = fmaf(s, z, 0x1.921fb6p+0f);
    float c = fmaf(0x1.d9f7bcp-11f, z, -0x1.55c664p-6f);
    c = fmaf(c, z, 0x1.03c1dep-2f);
    c = fmaf(c, z, -0x1.3bd3ccp+0f);
    tgen_sincos_f32 result = {s * x, fmaf(c, z, 1.0f)};
    return result;
}

/* Of x quarter turns, |x| <= 1/2; within 2 ulp. */
TGEN_INLINE tgen_sincos_f64 tgen_quarter_f64(double x) {
    double z = x * x;
    double s = fma(0x1.e3eed5d12a096p-25, z, -0x1.e30063a025fd2p-19);
    s = fma(s, z, 0x1.50782fca38a37p-13);
    s = fma(s, z, -0x1.32d2cce2d535dp-8);
    s = fma(s, z, 0x1.466bc67758700p-4);
    s = fma(s, z, -0x1.4abbce625be41p-1);
    s = fma(s, z, 0x1.921fb54442d18p+0);
    double c = fma(-0x1.b26fe883bdae4p-28, z, 0x1.f9cc6ad04ea1ep-22);
    c = fma(c, z, -0x1.a6d1ecb740caap-16);
    c = fma(c, z, 0x1.e1f50683b42d9p-11);
    c = fma(c, z, -0x1.55d3c7e3c95bcp-6);
    c = fma(c, z, 0x1.03c1f081b5ab0p-2);
    c = fma(c, z, -0x1.3bd3cc9be45dep+0);
    tgen_sincos_f64 result = {s * x, fma(c, z, 1.0)};
    return result;
}

/* Of `turns` whole turns, |turns| < 2^48. The reduction is exact. */
TGEN_INLINE tgen_sincos_f64 tgen_turns_f64(double turns) {
    double nearest = rint(4 * turns);
    uint64_t quadrant = tgen_f64_to_i52(nearest);
    tgen_sincos_f64 t = tgen_quarter_f64(4 * turns - nearest);
    uint64_t sine = tgen_bits_f64(t.sin), cosine = tgen_bits_f64(t.cos);
    uint64_t swap = (sine ^ cosine) & (0 - (quadrant & 1));
    tgen_sincos_f64 result = {tgen_as_f64(sine ^ swap ^ (quadrant >> 1 << 63)),
                              tgen_as_f64(cosine ^ swap ^ ((quadrant + 1) >> 1 << 63))};
    return result;
}

/* The fraction of a turn after `position` steps of high + low turns each. The product is taken in
 * double-double, so the error stays near 2^-53 turns at any position. */
TGEN_INLINE double tgen_phase(double position, double high, double low) {
    double whole = position * high;
    double rest = fma(position, low, fma(position, high, -whole));
    return (whole - rint(whole)) + (rest - rint(rest));
}

#define TGEN_TURNS_PER_RADIAN 0x1.45f306dc9c883p-3
#define TGEN_TURNS_PER_RADIAN_LOW (-0x1.6b01ec5417056p-57)

TGEN_INLINE tgen_sincos_f64 tgen_radians_f64(double angle) {
    return tgen_turns_f64(tgen_phase(angle, TGEN_TURNS_PER_RADIAN, TGEN_TURNS_PER_RADIAN_LOW));
}

/* For 0 <= angle <= 2 pi; within 2^-23 of the true value. */
TGEN_INLINE tgen_sincos_f32 tgen_radians_f32(float angle) {
    float nearest = rintf(angle * 0x1.45f306p-1f);
    uint32_t quadrant = (uint32_t)(int32_t)nearest;
    tgen_sincos_f32 t =
        tgen_quarter_f32(fmaf(angle, 0x1.b9391p-26f, fmaf(angle, 0x1.45f306p-1f, -nearest)));
    uint32_t sine = tgen_bits_f32(t.sin), cosine = tgen_bits_f32(t.cos);
    uint32_t swap = (sine ^ cosine) & (0 - (quadrant & 1));
    tgen_sincos_f32 result = {tgen_as_f32(sine ^ swap ^ (quadrant >> 1 << 31)),
                              tgen_as_f32(cosine ^ swap ^ ((quadrant + 1) >> 1 << 31))};
    return result;
}

#endif
