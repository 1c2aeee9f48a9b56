/* rocRAND's distributions, and cuRAND's where they differ. */
#ifndef TGEN_KERNELS_REPLAY_ROCRAND_H
#define TGEN_KERNELS_REPLAY_ROCRAND_H

#include "kernels/replay/ck.h"
#include "kernels/replay/lanes.h"

/* rocRAND adds a whole step (`bias` 1), which gives (0, 1]; cuRAND adds half of one. */
TGEN_INLINE float tgen_roc_scaled(const tgen_step *step, uint32_t word, float unit) {
    return fmaf((float)word, unit, unit * step->replay.bias);
}

/* The 53 bits that Box-Muller in f64 makes of two words, as a fraction. */
TGEN_INLINE double tgen_roc_fraction(const tgen_step *step, const uint32_t words[2]) {
    double whole = tgen_u64_to_f64(words[0] ^ (uint64_t)words[1] << 21);
    return fma(whole, 0x1p-53, 0x1p-53 * (double)step->replay.bias);
}

TGEN_INLINE double tgen_mrg_unit(uint32_t word) {
    return tgen_u52_to_f64(word) * (1.0 / TGEN_MRG_M1);
}

/* The sine comes first. */
TGEN_INLINE void tgen_roc_pair_f32(const tgen_step *step, float u, float angle, float out[2]) {
    float radius = sqrtf(-2 * tgen_log_f32(u));
    tgen_sincos_f32 t = tgen_radians_f32(angle);
    out[0] = fmaf(radius * t.sin, (float)step->replay.deviation, (float)step->replay.mean);
    out[1] = fmaf(radius * t.cos, (float)step->replay.deviation, (float)step->replay.mean);
}

TGEN_INLINE void tgen_roc_pair_f64(const tgen_step *step, double u, double turns, double out[2]) {
    double radius = sqrt(-2 * tgen_log_f64(u));
    tgen_sincos_f64 t = tgen_turns_f64(turns);
    double second = radius * t.cos;
    uint64_t cut = 0 - (uint64_t)step->replay.cut_second;
    second = tgen_as_f64((tgen_bits_f64((float)second) & cut) | (tgen_bits_f64(second) & ~cut));
    out[0] = fma(radius * t.sin, step->replay.deviation, step->replay.mean);
    out[1] = fma(second, step->replay.deviation, step->replay.mean);
}

TGEN_STEP(roc_uniform_f32, float, float) { out[0] = tgen_roc_scaled(step, words[0], 0x1p-32f); }

TGEN_STEP(roc_uniform_f64, double, double) {
    out[0] = tgen_u64_to_f64(tgen_join(words[0], words[1] >> 11) + 1) * 0x1p-53;
}

TGEN_STEP(curand_uniform_f64, double, double) { out[0] = tgen_roc_fraction(step, words); }

TGEN_STEP(roc_normal_f32, float, float) {
    tgen_roc_pair_f32(step, tgen_roc_scaled(step, words[0], 0x1p-32f),
                      tgen_roc_scaled(step, words[1], TGEN_TWO_PI_F32 * 0x1p-32f), out);
}

TGEN_STEP(roc_normal_f64, double, double) {
    tgen_roc_pair_f64(step, tgen_roc_fraction(step, words), tgen_roc_fraction(step, words + 2),
                      out);
}

TGEN_STEP(mrg_bits, uint32_t, uint32_t) {
    double stretched = tgen_u52_to_f64(words[0] - 1) * (4294967295.0 / (TGEN_MRG_M1 - 1));
    out[0] = (uint32_t)tgen_f64_to_i52(floor(stretched));
}

TGEN_STEP(mrg_uniform_f32, float, float) { out[0] = (float)tgen_mrg_unit(words[0]); }
TGEN_STEP(mrg_uniform_f64, double, double) { out[0] = tgen_mrg_unit(words[0]); }

TGEN_STEP(mrg_normal_f32, float, float) {
    tgen_roc_pair_f32(step, (float)tgen_mrg_unit(words[0]),
                      (float)tgen_mrg_unit(words[1]) * TGEN_TWO_PI_F32, out);
}

/* Upstream's uniforms are f32 here too. */
TGEN_STEP(mrg_normal_f64, double, double) {
    tgen_roc_pair_f64(step, (float)tgen_mrg_unit(words[0]), (float)tgen_mrg_unit(words[1]), out);
}

#endif
