/* A rotation, one head at a time: its place is worked out once, and its angles serve every head of
 * that position. */
#ifndef TGEN_KERNELS_CPU_ROTATION_LOOP_H
#define TGEN_KERNELS_CPU_ROTATION_LOOP_H

#include "kernels/cpu/loops.h"
#include "kernels/steps/rope.h"

enum { FEWEST_PAIRS = 8, MOST_PAIRS = 256 };

/* For each rotated channel. */
typedef struct {
    _Alignas(TGEN_CACHE_LINE) double cosines[2 * MOST_PAIRS], sines[2 * MOST_PAIRS];
} head_angles;

TGEN_INLINE bool rotates_by_heads(const tgen_rotation *r) {
    return r->pairs >= FEWEST_PAIRS && r->pairs <= MOST_PAIRS;
}

TGEN_INLINE void give_to_channels(const tgen_rotation *r, const double *restrict by_pair,
                                  double *restrict by_channel) {
    if (r->interleaved)
        for (size_t k = 0; k < r->pairs; k++)
            by_channel[2 * k] = by_channel[2 * k + 1] = by_pair[k];
    else
        for (size_t half = 0; half < 2; half++)
            memcpy(by_channel + half * r->pairs, by_pair, r->pairs * sizeof *by_pair);
}

TGEN_INLINE void find_angles(tgen_op op, const tgen_step *step, uint64_t position,
                             head_angles *angles) {
    const tgen_rotation *r = &step->rotation;
    const double *table = step->table;
    if (op == TGEN_OP_rotate_by_table) {
        give_to_channels(r, table + position * r->pairs, angles->cosines);
        give_to_channels(r, table + (r->length + position) * r->pairs, angles->sines);
        return;
    }
    _Alignas(TGEN_CACHE_LINE) double cosines[MOST_PAIRS], sines[MOST_PAIRS];
    for (size_t k = 0; k < r->pairs; k++) {
        tgen_sincos_f64 t = tgen_pair_angle(r->first + position, table + 2 * k);
        cosines[k] = t.cos;
        sines[k] = t.sin;
    }
    for (size_t k = 0; k < r->pairs; k++) {
        cosines[k] = tgen_as_stored(r, r->factor * cosines[k]);
        sines[k] = tgen_as_stored(r, r->factor * sines[k]);
    }
    give_to_channels(r, cosines, angles->cosines);
    give_to_channels(r, sines, angles->sines);
}

/* Both candidates for the partner can be read, since the neighbouring chunks lie beside `in`. */
TGEN_INLINE void rotate_channels(const tgen_rotation *r, const head_angles *angles, int32_t first,
                                 int32_t count, const double *restrict in, double *restrict out) {
    ptrdiff_t distance = r->interleaved ? 1 : (ptrdiff_t)r->pairs;
    for (int32_t k = 0; k < count; k++) {
        tgen_rotor rotor = tgen_rotor_of(r, 0, first + k);
        double partner = tgen_choose_f64(rotor.partner > 0, in[k + distance], in[k - distance]);
        out[k] = tgen_rotate(r, rotor, in[k], partner, angles->cosines[first + k],
                             angles->sines[first + k]);
    }
}

TGEN_INLINE void rotate_by_heads(tgen_op op, const tgen_step *step, uint64_t base, uint32_t count,
                                 const double *in, double *out) {
    const tgen_rotation *r = &step->rotation;
    head_angles angles;
    uint64_t known = UINT64_MAX, head = base / r->head;
    uint32_t channel = (uint32_t)(base % r->head), rotary = 2 * (uint32_t)r->pairs;
    for (uint32_t done = 0; done < count; head++, channel = 0) {
        uint32_t size = tgen_min_u32((uint32_t)r->head - channel, count - done);
        uint32_t rotated = tgen_min_u32(rotary - tgen_min_u32(channel, rotary), size);
        uint64_t position = head / r->inner % r->length;
        if (position != known)
            find_angles(op, step, known = position, &angles);
        rotate_channels(r, &angles, (int32_t)channel, (int32_t)rotated, in + done, out + done);
        memcpy(out + done + rotated, in + done + rotated, (size - rotated) * sizeof *out);
        done += size;
    }
}

#endif
