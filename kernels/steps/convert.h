/* From one kind of value to another, and from values to stored codes. */
#ifndef TGEN_KERNELS_STEPS_CONVERT_H
#define TGEN_KERNELS_STEPS_CONVERT_H

#include "kernels/step.h"

TGEN_STEP(widen, float, double) { out[0] = tgen_canonical_f64(in[0]); }
TGEN_STEP(narrow, double, float) { out[0] = tgen_canonical_f32((float)in[0]); }
TGEN_STEP(narrow_odd, double, float) { out[0] = tgen_round_to_odd(in[0]); }

/* |in| <= 2^53, so this is exact. */
TGEN_STEP(from_integer, uint64_t, double) {
    double high = tgen_u52_to_f64((in[0] >> 32) ^ 0x80000000U) - 0x1p31;
    out[0] = fma(high, 0x1p32, tgen_u52_to_f64(in[0] & UINT32_MAX));
}

/* Ties go to even. */
TGEN_STEP(to_integer, double, uint64_t) {
    double x = rint(in[0] > step->integer.low ? in[0] : step->integer.low);
    double high = rint(x * 0x1p-32);
    uint64_t value = (tgen_f64_to_i52(high) << 32) + tgen_f64_to_i52(fma(high, -0x1p32, x));
    value = x < step->integer.above ? value : step->integer.max;
    out[0] = ((value - step->integer.min) & step->integer.mask) + step->integer.min;
}

TGEN_STEP(dither_integer, double, double) {
    double whole = floor(in[0]);
    out[0] = whole + (tgen_u52_to_f64(words[0]) * 0x1p-32 < in[0] - whole ? 1 : 0);
}

TGEN_STEP(dither, float, float) {
    out[0] = tgen_minifloat_dither(&step->format.type, in[0], words[0]);
}

TGEN_STEP(snap, float, float) { out[0] = tgen_minifloat_snap(&step->format.type, in[0]); }

TGEN_STEP(snap_e8m0, float, float) {
    out[0] = tgen_e8m0_decode(tgen_e8m0_encode(in[0], step->format.type.overflow_code));
}

TGEN_STEP(mask, uint32_t, uint32_t) { out[0] = in[0] & step->mask; }

TGEN_STEP(encode_bf16, float, uint16_t) { out[0] = (uint16_t)tgen_bf16_encode(in[0]); }

TGEN_STEP(encode_16, float, uint16_t) {
    out[0] = (uint16_t)tgen_minifloat_encode(&step->format.type, in[0]);
}

TGEN_STEP(encode_8, float, uint8_t) {
    out[0] = (uint8_t)tgen_minifloat_encode(&step->format.type, in[0]);
}

TGEN_STEP(encode_4, float, uint8_t) {
    out[0] = (uint8_t)(tgen_minifloat_encode(&step->format.type, in[0]) |
                       tgen_minifloat_encode(&step->format.type, in[1]) << 4);
}

TGEN_STEP(encode_e8m0, float, uint8_t) {
    out[0] = (uint8_t)tgen_e8m0_encode(in[0], step->format.type.overflow_code);
}

TGEN_STEP(low_32, uint64_t, uint32_t) { out[0] = (uint32_t)in[0]; }
TGEN_STEP(low_16, uint64_t, uint16_t) { out[0] = (uint16_t)in[0]; }
TGEN_STEP(low_8, uint64_t, uint8_t) { out[0] = (uint8_t)in[0]; }

/* `swap` is 4 to put the even element in the high nibble, else 0. */
TGEN_STEP(low_4, uint64_t, uint8_t) {
    uint32_t even = ((uint32_t)in[0] + step->nibbles.add) & 15;
    uint32_t odd = ((uint32_t)in[1] + step->nibbles.add) & 15;
    out[0] = (uint8_t)(even << step->nibbles.swap | odd << (4 - step->nibbles.swap));
}

#endif
