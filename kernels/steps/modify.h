/* Changes to a distribution's values, before they are rounded to their type. */
#ifndef TGEN_KERNELS_STEPS_MODIFY_H
#define TGEN_KERNELS_STEPS_MODIFY_H

#include "kernels/step.h"

/* A chosen word is small, so it is mixed before it picks among the table's bit patterns. */
TGEN_INLINE int32_t tgen_replacement(const tgen_step *step, uint32_t word) {
    return (int32_t)((tgen_mix32(word) >> 16) * step->share.choices >> 16);
}

TGEN_STEP(replace_32, uint32_t, uint32_t) {
    uint32_t change = in[0] ^ ((const uint32_t *)step->table)[tgen_replacement(step, words[0])];
    out[0] = in[0] ^ (words[0] < step->share.below ? change : 0);
}

TGEN_STEP(replace_64, uint64_t, uint64_t) {
    uint64_t change = in[0] ^ ((const uint64_t *)step->table)[tgen_replacement(step, words[0])];
    out[0] = in[0] ^ (change & (0 - (uint64_t)(words[0] < step->share.below)));
}

/* One of the six 4-bit masks that have two bits set. */
TGEN_INLINE uint32_t tgen_two_of_four(uint32_t word) {
    return 0xca9653U >> 4 * ((word >> 8) * 6 >> 24);
}

TGEN_STEP(sparse_32, uint32_t, uint32_t) {
    TGEN_UNROLL
    for (int k = 0; k < 4; k++)
        out[k] = in[k] & (0 - (tgen_two_of_four(words[0]) >> k & 1));
}

TGEN_STEP(sparse_64, uint64_t, uint64_t) {
    TGEN_UNROLL
    for (int k = 0; k < 4; k++)
        out[k] = in[k] & (0 - (uint64_t)(tgen_two_of_four(words[0]) >> k & 1));
}

TGEN_STEP(outliers_f32, float, float) {
    out[0] =
        tgen_canonical_f32(in[0] * (words[0] < step->share.below ? (float)step->share.factor : 1));
}

TGEN_STEP(outliers_f64, double, double) {
    out[0] = tgen_canonical_f64(in[0] * (words[0] < step->share.below ? step->share.factor : 1));
}

/* Adding zero turns -0 into 0. */
TGEN_STEP(whole_f32, float, float) { out[0] = tgen_canonical_f32(rintf(in[0]) + 0.0f); }
TGEN_STEP(whole_f64, double, double) { out[0] = tgen_canonical_f64(rint(in[0]) + 0.0); }

TGEN_STEP(clamp_f32, float, float) {
    out[0] = tgen_clamp_f32(in[0], step->f32.low, step->f32.high);
}

TGEN_STEP(clamp_f64, double, double) {
    out[0] = tgen_clamp_f64(in[0], step->f64.low, step->f64.high);
}

#endif
