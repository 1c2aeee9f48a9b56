/* RoPE tables, and tensors rotated by them. */
#ifndef TGEN_KERNELS_STEPS_ROPE_H
#define TGEN_KERNELS_STEPS_ROPE_H

#include "kernels/elementary.h"
#include "kernels/step.h"

/* Choosing by a mask keeps a flag that is the same for every element out of the control flow. */
TGEN_INLINE double tgen_choose_f64(uint32_t first, double a, double b) {
    uint64_t mask = 0 - (uint64_t)first;
    return tgen_as_f64((tgen_bits_f64(a) & mask) | (tgen_bits_f64(b) & ~mask));
}

/* The table has three rows of `width` doubles: each stored column's turns for a position, high and
 * low, and 1 where the column holds a sine. So the layout is data, not code. */
TGEN_INLINE double tgen_rope_entry(const tgen_step *step, uint64_t row, uint64_t column) {
    const double *high = (const double *)step->table, *low = high + step->rope.width;
    const double *is_sine = low + step->rope.width;
    double position = tgen_u64_to_f64(step->rope.start + row);
    tgen_sincos_f64 t = tgen_turns_f64(tgen_phase(position, high[column], low[column]));
    return step->rope.factor * (is_sine[column] != 0 ? t.sin : t.cos);
}

TGEN_STEP(rope, double, double) {
    tgen_split row = tgen_divide(at, step->rope.width);
    out[0] = tgen_rope_entry(step, tgen_index(row.quotient), row.remainder);
}

TGEN_STEP(random_angle, double, double) {
    out[0] = tgen_u52_to_f64(words[0]) * 0x1.921fb54442d18p-30;
}

TGEN_STEP(random_wave, double, double) {
    tgen_sincos_f64 t = tgen_turns_f64(tgen_u52_to_f64(words[0]) * 0x1p-32);
    out[0] = tgen_choose_f64(step->wave.sine, t.sin, t.cos);
}

/* Where an element stands in a rotation. One that passes through gets pair 0 and itself. */
typedef struct {
    uint64_t row;
    uint32_t pair;
    int32_t partner; /* relative to the element; positive for the first of a pair */
} tgen_rotor;

TGEN_INLINE tgen_rotor tgen_rotor_of(const tgen_rotation *r, uint64_t row, int32_t channel) {
    int32_t pairs = (int32_t)r->pairs;
    int32_t interleaved = (int32_t)r->interleaved, distance = pairs + interleaved * (1 - pairs);
    int32_t second = (channel & interleaved) | ((channel >= pairs ? 1 : 0) & ~interleaved);
    int32_t rotated = channel < 2 * pairs ? -1 : 0;
    tgen_rotor rotor = {row, (uint32_t)(((channel - second * distance) >> interleaved) & rotated),
                        (distance - 2 * second * distance) & rotated};
    return rotor;
}

TGEN_INLINE tgen_rotor tgen_rotor_at(const tgen_rotation *r, tgen_at at) {
    tgen_split head = tgen_divide(at, r->head);
    uint64_t position =
        tgen_divide(tgen_divide(head.quotient, r->inner).quotient, r->length).remainder;
    return tgen_rotor_of(r, r->first + position, (int32_t)head.remainder);
}

/* The partner may lie in the next or the previous chunk, which back ends keep beside this one. */
TGEN_INLINE double tgen_rotate(const tgen_rotation *r, tgen_rotor rotor, double own, double partner,
                               double cosine, double sine) {
    double side = (double)rotor.partner;
    double along = own * cosine, across = (side > 0 ? -partner : partner) * sine;
    double single = (float)along + (float)across;
    double sum = tgen_canonical_f64(tgen_choose_f64(r->single, single, along + across));
    return side == 0 ? own : sum;
}

/* A kernel under test reads the stored table, so its rounding is part of the expected output. */
TGEN_INLINE double tgen_as_stored(const tgen_rotation *r, double x) {
    double narrow = tgen_minifloat_snap(&r->table_type, tgen_round_to_odd(x));
    return tgen_choose_f64(r->table_bits < 32, narrow,
                           tgen_choose_f64(r->table_bits == 32, (float)x, x));
}

TGEN_INLINE tgen_sincos_f64 tgen_pair_angle(uint64_t row, const double turns[2]) {
    return tgen_turns_f64(tgen_phase(tgen_u64_to_f64(row), turns[0], turns[1]));
}

/* The table holds each pair's turns for a position, high then low. */
TGEN_STEP(rotate_by_rope, double, double) {
    const tgen_rotation *r = &step->rotation;
    const double *turns = (const double *)step->table;
    tgen_rotor rotor = tgen_rotor_at(r, at);
    int32_t k = 2 * (int32_t)rotor.pair;
    tgen_sincos_f64 t =
        tgen_turns_f64(tgen_phase(tgen_u64_to_f64(rotor.row), turns[k], turns[k + 1]));
    out[0] =
        tgen_rotate(r, rotor, in[0], (in - at.i)[(int32_t)at.i + rotor.partner],
                    tgen_as_stored(r, r->factor * t.cos), tgen_as_stored(r, r->factor * t.sin));
}

/* The table holds the cosines of all rows in use, then their sines. */
TGEN_STEP(rotate_by_table, double, double) {
    const tgen_rotation *r = &step->rotation;
    const double *cosines = (const double *)step->table, *sines = cosines + r->length * r->pairs;
    tgen_rotor rotor = tgen_rotor_at(r, at);
    int32_t k = (int32_t)((uint32_t)(rotor.row - r->first) * (uint32_t)r->pairs + rotor.pair);
    out[0] = tgen_rotate(r, rotor, in[0], (in - at.i)[(int32_t)at.i + rotor.partner], cosines[k],
                         sines[k]);
}

/* The next two take any channels, and positions from a list. Their tables go on, from the double
 * at `list`, with the place of each pair's section among the positions, and then the positions. */
TGEN_INLINE tgen_rotor tgen_placed_rotor_at(const tgen_step *step, tgen_at at) {
    const tgen_rotation *r = &step->placed.rotation;
    const double *sections = (const double *)step->table + step->placed.list;
    tgen_split head = tgen_divide(at, r->head);
    tgen_split along = tgen_divide(tgen_divide(head.quotient, r->inner).quotient, r->length);
    uint64_t batch =
        tgen_divide(tgen_divide(along.quotient, step->placed.outer).quotient, step->placed.batches)
            .remainder;
    int32_t channel = (int32_t)head.remainder - (int32_t)step->placed.channel;
    tgen_rotor rotor = tgen_rotor_of(r, 0, channel < 0 ? 2 * (int32_t)r->pairs : channel);
    uint32_t place = (uint32_t)(batch * r->length + along.remainder) & step->placed.listed;
    double position =
        sections[(int32_t)r->pairs + (int32_t)sections[(int32_t)rotor.pair] + (int32_t)place];
    rotor.row = r->first + tgen_f64_to_i52(position) +
                (along.remainder & ((uint64_t)(step->placed.listed & 1) - 1));
    return rotor;
}

TGEN_STEP(rotate_at_rope, double, double) {
    const tgen_rotation *r = &step->placed.rotation;
    const double *turns = (const double *)step->table;
    tgen_rotor rotor = tgen_placed_rotor_at(step, at);
    int32_t k = 2 * (int32_t)rotor.pair;
    tgen_sincos_f64 t =
        tgen_turns_f64(tgen_phase(tgen_u64_to_f64(rotor.row), turns[k], turns[k + 1]));
    out[0] = tgen_rotate(r, rotor, in[0], (in - at.i)[(int32_t)at.i + rotor.partner],
                         tgen_as_stored(r, r->factor * t.cos),
                         tgen_as_stored(r, r->factor * t.sin) * step->placed.sense);
}

TGEN_STEP(rotate_at_table, double, double) {
    const tgen_rotation *r = &step->placed.rotation;
    const double *cosines = (const double *)step->table, *sines = cosines + step->placed.list / 2;
    tgen_rotor rotor = tgen_placed_rotor_at(step, at);
    int32_t k = (int32_t)((uint32_t)(rotor.row - r->first) * (uint32_t)r->pairs + rotor.pair);
    out[0] = tgen_rotate(r, rotor, in[0], (in - at.i)[(int32_t)at.i + rotor.partner], cosines[k],
                         sines[k] * step->placed.sense);
}

#endif
