/* Plain loops around the steps, for the compiler to vectorise. TGEN_ISA names this copy. */
#include "kernels/cpu/loops.h"

#include "kernels/cpu/philox.h"
#include "kernels/steps/all.h"

enum { DRAW_LANES = 16, HALF_DRAWN = DRAW_LANES * sizeof(tgen_quad) / 2 };

/* In one loop, a pair's chain of dependent operations is too long for a core to overlap with the
 * next pair's. */
TGEN_INLINE void normals_in_two_loops(const tgen_step *step, size_t pairs,
                                      const uint32_t *restrict words, float *restrict out) {
    _Alignas(TGEN_CACHE_LINE) float radii[TGEN_CHUNK / 2];
    _Alignas(TGEN_CACHE_LINE) uint32_t angles[TGEN_CHUNK / 2];
    for (size_t g = 0; g < pairs; g++) {
        radii[g] = tgen_normal_radius(words[2 * g]);
        angles[g] = words[2 * g + 1];
    }
    for (size_t g = 0; g < pairs; g++)
        tgen_normal_turn(step, radii[g], angles[g], out + 2 * g);
}

/* Writes the first `each` words of every result. */
TGEN_INLINE void store_words(const tgen_counters *unit, size_t each, uint32_t *restrict words) {
    for (size_t k = 0; k < TGEN_LOOP_UNIT; k++) {
        memcpy(words + k * each, &unit->low[k], each == 1 ? 4 : 8);
        if (each == 4)
            memcpy(words + k * each + 2, &unit->high[k], 8);
    }
}

/* The `blocks` step with Philox in vectors, and not at all where only zeros are left. */
TGEN_INLINE void blocks_by_units(const tgen_step *step, uint64_t base, size_t quads,
                                 uint32_t *restrict out) {
    for (size_t done = 0; done < quads; done += TGEN_LOOP_UNIT, out += 4 * TGEN_LOOP_UNIT) {
        tgen_counters unit;
        int32_t kept[TGEN_LOOP_UNIT], most = 0, least = 16;
        for (uint32_t k = 0; k < TGEN_LOOP_UNIT; k++) {
            tgen_block_place place =
                tgen_block_place_at(step, (tgen_at){base, 4 * ((uint32_t)done + k)});
            unit.low[k] = place.counter;
            unit.high[k] = tgen_stream_counter(TGEN_STREAM_BLOCKS, 0);
            kept[k] = place.kept;
            most = place.kept > most ? place.kept : most;
            least = place.kept < least ? place.kept : least;
        }
        if (most == 0) {
            memset(out, 0, sizeof unit);
            continue;
        }
        tgen_philox_unit(step->key, &unit);
        store_words(&unit, 4, out);
        for (size_t k = 0; least < 16 && k < TGEN_LOOP_UNIT; k++) {
            TGEN_SIMD()
            for (int i = 0; i < 4; i++)
                out[4 * k + i] = tgen_keep_bytes(out[4 * k + i], kept[k] - 4 * i);
        }
    }
}

/* Runs a step that has a loop of its own, if this is one. */
TGEN_INLINE bool run_own_loop(tgen_op op, const tgen_step *step, uint64_t base, size_t groups,
                              const uint32_t *words, void *out) {
    if (op == TGEN_OP_normal_f32)
        normals_in_two_loops(step, groups, words, out);
    if (op == TGEN_OP_blocks)
        blocks_by_units(step, base, groups, out);
    return op == TGEN_OP_normal_f32 || op == TGEN_OP_blocks;
}

#define CALL_ONCE(call) call
#define CALL_RETRY(call) any |= rejected[g] = !(call)

/* The step is copied so that the compiler knows no store changes it. */
#define LOOP(name, group, taken, In, Out, outs, kind)                                              \
    static uint32_t loop_##name(const tgen_step *shared, uint64_t base, uint32_t count,            \
                                const uint32_t *restrict words, const void *restrict in,           \
                                void *restrict out, uint32_t *restrict rejected TGEN_UNUSED) {     \
        const tgen_step step = *shared;                                                            \
        size_t groups = (size_t)(count / TGEN_LOOP_UNIT) * (TGEN_LOOP_UNIT / (group));             \
        if (run_own_loop(TGEN_OP_##name, &step, base, groups, words, out))                         \
            return 0;                                                                              \
        uint32_t any = 0, i = 0;                                                                   \
        for (size_t g = 0; g < groups; g++, i += (group))                                          \
            CALL_##kind(tgen_step_##name(&step, (tgen_at){base, i}, words + g * (taken),           \
                                         (const In *)in + g * (group), (Out *)out + g * (outs)));  \
        return any;                                                                                \
    }
TGEN_ALL_STEPS(LOOP)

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
        store_words(&unit, each, words + done * each);
    }
}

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
        store_words(&unit, 4, words + 4 * done);
    }
}

TGEN_INLINE uint64_t dot(const uint8_t *bytes, const uint32_t *keys, size_t count) {
    uint64_t sum = 0;
    size_t k = 0;
#ifdef __AVX2__
    tgen_wide sums = {0}, pairs, factors;
    for (; k + sizeof pairs / 4 <= count; k += sizeof pairs / 4) {
        memcpy(&pairs, bytes + 4 * k, sizeof pairs);
        memcpy(&factors, keys + k, sizeof factors);
        sums +=
            MULTIPLY_LOW(pairs, factors) + MULTIPLY_LOW(SWAP_HALVES(pairs), SWAP_HALVES(factors));
    }
    for (int lane = 0; lane < TGEN_WIDE_LANES; lane++)
        sum += sums[lane];
#endif
    for (; k < count; k++) {
        uint32_t word;
        memcpy(&word, bytes + 4 * k, sizeof word);
        sum += (uint64_t)word * keys[k];
    }
    return sum;
}

static uint64_t digest(const tgen_digest_keys *keys, const void *bytes, uint64_t count,
                       uint64_t first) {
    uint64_t sum = 0;
    for (uint64_t done = 0, n; done < count; done += n) {
        const uint8_t *from = (const uint8_t *)bytes + 4 * done;
        size_t column = (first + done) % TGEN_DIGEST_COLUMNS;
        n = count - done < TGEN_DIGEST_COLUMNS - column ? count - done
                                                        : TGEN_DIGEST_COLUMNS - column;
        uint64_t row = n == TGEN_DIGEST_COLUMNS ? dot(from, keys->column, TGEN_DIGEST_COLUMNS)
                                                : dot(from, keys->column + column, n);
        row += keys->ones[column + n] - keys->ones[column];
        sum += row * tgen_digest_row_key((first + done) / TGEN_DIGEST_COLUMNS);
    }
    return sum;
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

#define ENTRY(name, ...) loop_##name,
#define NAMED(isa)                                                                                 \
    tgen_loops_##isa = {#isa, {TGEN_ALL_STEPS(ENTRY)}, seed, draw, retry_words, digest, philox,    \
                        lanes}
#define LOOPS(isa) NAMED(isa)
const tgen_loops LOOPS(TGEN_ISA);
