/* The loops that draw the native stream's words. */
#ifndef TGEN_KERNELS_CPU_NATIVE_LOOPS_H
#define TGEN_KERNELS_CPU_NATIVE_LOOPS_H

#include "kernels/cpu/philox.h"

enum { DRAW_LANES = 16, HALF_DRAWN = DRAW_LANES * sizeof(tgen_quad) / 2 };

static void seed(tgen_tile_state *state, uint64_t key, uint32_t stream, uint64_t tile) {
    for (size_t lane = 0; lane < TGEN_LANES; lane += TGEN_LOOP_UNIT) {
        tgen_counters unit;
        for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
            unit.low[k] = tile * TGEN_LANES + lane + k;
            unit.high[k] = tgen_stream_counter(stream, 0);
        }
        tgen_philox_unit(key, &unit);
        for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
            state->w[0][lane + k] = (uint32_t)unit.low[k];
            state->w[1][lane + k] = (uint32_t)(unit.low[k] >> 32);
            state->w[2][lane + k] = (uint32_t)unit.high[k];
            state->w[3][lane + k] = (uint32_t)(unit.high[k] >> 32);
        }
    }
}

TGEN_INLINE void draw_lane(tgen_tile_state *restrict state, uint32_t *restrict words, size_t lane,
                           uint32_t version) {
    tgen_quad s = {{state->w[0][lane], state->w[1][lane], state->w[2][lane], state->w[3][lane]}};
    tgen_quad draws = tgen_stream_draw(&s, version);
    TGEN_UNROLL
    for (size_t i = 0; i < 4; i++) {
        state->w[i][lane] = s.w[i];
        words[i * TGEN_LANES + lane] = draws.w[i];
    }
}

TGEN_INLINE void draw_lanes(tgen_tile_state *restrict state, uint32_t *restrict words,
                            tgen_ahead *ahead, uint32_t version) {
    tgen_ahead wanted = *ahead;
    for (size_t first = 0; first < TGEN_LANES; first += DRAW_LANES) {
        tgen_fetch_ahead(&wanted, HALF_DRAWN);
        if (wanted.hurry)
            tgen_fetch_ahead(&wanted, HALF_DRAWN);
        TGEN_SIMD()
        for (size_t k = 0; k < DRAW_LANES; k++)
            draw_lane(state, words, first + k, version);
    }
    *ahead = wanted;
}

static void draw(tgen_tile_state *restrict state, uint32_t version, uint32_t *restrict words,
                 tgen_ahead *ahead) {
    if (version == 2)
        draw_lanes(state, words, ahead, 2);
    else
        draw_lanes(state, words, ahead, 1);
}

static void retry_words(const tgen_step *step, uint32_t attempt, uint64_t base,
                        const uint32_t *places, uint32_t count, uint32_t each, uint32_t *words) {
    for (size_t done = 0; done < count; done += TGEN_LOOP_UNIT) {
        tgen_counters unit;
        for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
            unit.low[k] = base + places[done + k];
            unit.high[k] = tgen_stream_counter(step->stream, attempt);
        }
        tgen_philox_unit(step->key, &unit);
        tgen_store_words(&unit, each, words + done * each);
    }
}

#endif
