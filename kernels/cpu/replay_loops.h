/* The loops that draw a replayed engine's words. */
#ifndef TGEN_KERNELS_CPU_REPLAY_LOOPS_H
#define TGEN_KERNELS_CPU_REPLAY_LOOPS_H

#include "kernels/cpu/philox.h"

static void philox(const tgen_engine *shared, uint64_t first, uint32_t count, uint32_t *words,
                   tgen_ahead *ahead) {
    const tgen_engine engine = *shared;
    for (size_t done = 0; done < count; done += TGEN_LOOP_UNIT) {
        tgen_counters unit;
        for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
            tgen_counter counter = tgen_engine_counter(&engine, first + done + k);
            unit.low[k] = counter.low;
            unit.high[k] = counter.high;
        }
        tgen_fetch_ahead(ahead, sizeof unit);
        tgen_philox_unit(engine.seed, &unit);
        tgen_store_words(&unit, 4, words + 4 * done);
    }
}

/* The first few strands jump one from another, and later ones that many at a time. */
TGEN_INLINE void start_segments(tgen_engine_kind kind, const tgen_engine *engine,
                                const tgen_lanes_batch *batch, uint32_t segment, tgen_strands s) {
    enum { FEW = 8 };
    tgen_strands one, few;
    tgen_lanes_start(kind, engine, batch, 0, segment, one, 1);
    for (int k = 0; k < FEW; k++) {
        for (int i = 0; i < TGEN_STATE_WORDS; i++)
            few[i][k] = one[i][0];
        tgen_lanes_jump(kind, one, 1, tgen_lanes_jumps(engine) + 1);
    }
    for (int k = 0; k < TGEN_STRANDS; k += FEW) {
        for (int i = 0; i < TGEN_STATE_WORDS; i++)
            memcpy(&s[i][k], few[i], FEW * sizeof **s);
        tgen_lanes_jump(kind, few, FEW, tgen_lanes_jumps(engine) + FEW);
    }
}

/* An engine of one lane has nothing to put side by side but its own segments. */
TGEN_INLINE void run_segments(tgen_engine_kind kind, const tgen_engine *engine,
                              const tgen_lanes_batch *batch, uint32_t segment, uint32_t *words) {
    enum { TURN = TGEN_CACHE_LINE / sizeof *words };
    const size_t length = (size_t)TGEN_SEGMENT_ROWS * engine->group;
    tgen_strands s;
    start_segments(kind, engine, batch, segment, s);
    for (size_t at = segment * length; at < (segment + 1) * length; at += TURN) {
        uint32_t drawn[TURN][TGEN_STRANDS];
        for (size_t i = 0; i < TURN; i++)
            for (int k = 0; k < TGEN_STRANDS; k++)
                drawn[i][k] = tgen_lanes_next(kind, s, k);
        for (size_t k = 0; k < TGEN_STRANDS && at + k * length < batch->count; k++)
            for (size_t i = 0; i < TURN; i++)
                words[at + k * length + i] = drawn[i][k];
    }
}

TGEN_INLINE void run_strands(tgen_engine_kind kind, const tgen_engine *engine,
                             const tgen_lanes_batch *batch, uint32_t lane, uint32_t segment,
                             uint32_t *words) {
    if (tgen_is_serial(engine))
        run_segments(kind, engine, batch, segment, words);
    else
        tgen_lanes_run(kind, engine, batch, lane, segment, words, TGEN_STRANDS);
}

/* A constant argument lets each engine have loops of its own. */
static void lanes(const tgen_engine *engine, const tgen_lanes_batch *batch, uint32_t lane,
                  uint32_t segment, uint32_t *words) {
    switch (engine->kind) {
    case TGEN_ENGINE_CK: run_strands(TGEN_ENGINE_CK, engine, batch, lane, segment, words); break;
    case TGEN_ENGINE_MRG: run_strands(TGEN_ENGINE_MRG, engine, batch, lane, segment, words); break;
    default: run_strands(TGEN_ENGINE_XORWOW, engine, batch, lane, segment, words); break;
    }
}

#endif
