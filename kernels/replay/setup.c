#include "kernels/replay/setup.h"

#include <stdlib.h>

/* The characteristic polynomials, less their leading terms, by Berlekamp-Massey. */
static const uint32_t ck_polynomial[5] = {0xfd3c8001, 0xf985d65f, 0x0046d8b3, 0x00000001};
static const uint32_t xorwow_polynomial[5] = {0x00060001, 0x08610030, 0x00062121, 0x0f3c0035,
                                              0x00000f0e};

static tgen_jump multiply_polynomials(tgen_engine_kind kind, const tgen_jump *a,
                                      const tgen_jump *b) {
    const uint32_t *modulus = kind == TGEN_ENGINE_CK ? ck_polynomial : xorwow_polynomial;
    int words = tgen_lanes_linear_words(kind);
    tgen_jump product = {{0}};
    for (int bit = 32 * words - 1; bit >= 0; bit--) {
        uint32_t carry = 0 - (product.w[words - 1] >> 31),
                 add = 0 - (a->w[bit / 32] >> bit % 32 & 1);
        for (int i = words - 1; i >= 0; i--)
            product.w[i] = (product.w[i] << 1 | (i ? product.w[i - 1] >> 31 : 0)) ^
                           (modulus[i] & carry) ^ (b->w[i] & add);
    }
    product.w[5] = a->w[5] + b->w[5];
    return product;
}

/* One jump after the other. */
static tgen_jump compose(tgen_engine_kind kind, tgen_jump a, tgen_jump b) {
    if (kind != TGEN_ENGINE_MRG)
        return multiply_polynomials(kind, &a, &b);
    tgen_jump product;
    for (size_t i = 0; i < 18; i++) {
        const uint32_t *column = b.w + i / 9 * 9 + i % 3;
        product.w[i] = tgen_mrg_dot(a.w + i / 3 * 3, column[0], column[3], column[6],
                                    i < 9 ? TGEN_MRG_M1 : TGEN_MRG_M2);
    }
    return product;
}

/* The jump over count x 2^shift steps. */
static tgen_jump jump_over(tgen_engine_kind kind, uint64_t count, int shift) {
    static const tgen_jump linear_none = {{1}}, linear_one = {{2, 0, 0, 0, 0, 1}};
    static const tgen_jump mrg_none = {{1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 1}};
    static const tgen_jump mrg_one = {{0, 1, 0, 0, 0, 1, TGEN_MRG_M1 - 810728, 1403580, 0, //
                                       0, 1, 0, 0, 0, 1, TGEN_MRG_M2 - 1370589, 0, 527612}};
    tgen_jump result = kind == TGEN_ENGINE_MRG ? mrg_none : linear_none;
    tgen_jump power = kind == TGEN_ENGINE_MRG ? mrg_one : linear_one;
    for (; count; power = compose(kind, power, power))
        if (shift > 0) {
            shift--;
        } else {
            result = count & 1 ? compose(kind, result, power) : result;
            count >>= 1;
        }
    return result;
}

/* Not a true reduction for large seeds, as upstream's is not. */
static uint64_t mrg_fold(uint64_t x) {
    x = 209 * (x >> 32) + (uint32_t)x;
    return x >= TGEN_MRG_M1 ? x - TGEN_MRG_M1 : x;
}

static void seed_mrg(uint64_t seed, tgen_strands s) {
    seed = seed ? seed : 12345;
    const uint32_t halves[2] = {(uint32_t)seed ^ 0x55555555U, (uint32_t)(seed >> 32) ^ 0xaaaaaaaaU};
    for (int i = 0; i < 6; i++) {
        uint64_t high = (halves[i % 2] >> 17) * seed, low = (halves[i % 2] & 0x1ffff) * seed;
        s[i][0] =
            (uint32_t)(i < 3 ? mrg_fold((mrg_fold(high) << 17) + mrg_fold(low))
                             : ((high % TGEN_MRG_M2 << 17) + low % TGEN_MRG_M2) % TGEN_MRG_M2);
    }
}

static void seed_xorwow(uint64_t seed, tgen_strands s) {
    uint32_t a = 1228688033U * ((uint32_t)seed ^ 0x2c7f967fU);
    uint32_t b = 2073658381U * ((uint32_t)(seed >> 32) ^ 0xa03697cbU);
    const uint32_t state[] = {123456789 + a, 362436069 ^ a, 521288629 + b,
                              88675123 ^ b,  5783321 + a,   6615241 + a + b};
    for (int i = 0; i < TGEN_STATE_WORDS; i++)
        s[i][0] = state[i];
}

/* Subsequence e serves lane (e - offset) mod lanes, and has been through as many steps as the
 * offset deals out to it in turn. With one lane that is the device API's order too. */
TGEN_INLINE void start_rocrand(tgen_engine_kind kind, const tgen_engine *engine, uint32_t *table) {
    int spacing = kind == TGEN_ENGINE_MRG ? 76 : 67;
    uint32_t lanes = engine->lanes, ahead = (uint32_t)(engine->offset % lanes);
    int width = (int)tgen_min_u32(lanes, TGEN_STRANDS);
    tgen_strands s = {{0}}, one;
    (kind == TGEN_ENGINE_MRG ? seed_mrg : seed_xorwow)(engine->seed, one);
    tgen_jump jump = compose(kind, jump_over(kind, engine->subsequence, spacing),
                             jump_over(kind, engine->offset / lanes, 0));
    tgen_jump to_next = jump_over(kind, 1, spacing),
              to_next_strands = jump_over(kind, width, spacing);
    for (int k = 0; k < width; k++) {
        tgen_lanes_jump(kind, one, 1, k ? &to_next : &jump);
        for (int i = 0; i < TGEN_STATE_WORDS; i++)
            s[i][k] = one[i][0];
    }
    for (uint32_t e = 0; e < lanes; e++) {
        for (int i = 0; i < TGEN_STATE_WORDS; i++)
            one[i][0] = s[i][e % TGEN_STRANDS];
        if (e < ahead)
            tgen_lanes_next(kind, one, 0);
        for (size_t i = 0; i < TGEN_STATE_WORDS; i++)
            table[i * lanes + (e + lanes - ahead) % lanes] = one[i][0];
        if (e % TGEN_STRANDS == TGEN_STRANDS - 1)
            tgen_lanes_jump(kind, s, TGEN_STRANDS, &to_next_strands);
    }
}

static void start_ck(const tgen_engine *engine, uint32_t *table) {
    for (uint32_t g = 0, n = engine->lanes; g < n; g++) {
        tgen_quad state = {{1001447 * (n - g) + 9912307, 3412309 * g + 2912479,
                            5013829 * (n - g) + 6012697,
                            8912741 * g + 2313212 + (uint32_t)engine->seed}};
        for (int dropped = 0; dropped < 20; dropped += 4)
            tgen_lane_draw(&state);
        for (size_t i = 0; i < 4; i++)
            table[i * n + g] = state.w[i];
    }
}

static void list_mt19937(const tgen_engine *engine, uint32_t *table) {
    enum { N = 624, M = 397 };
    uint32_t x[N] = {(uint32_t)engine->seed};
    for (uint32_t i = 1; i < N; i++)
        x[i] = 1812433253U * (x[i - 1] ^ x[i - 1] >> 30) + i;
    for (uint32_t k = 0; k < engine->words; k++) {
        uint32_t y = (x[k % N] & 0x80000000U) | (x[(k + 1) % N] & 0x7fffffffU);
        y = x[k % N] = x[(k + M) % N] ^ y >> 1 ^ (y & 1 ? 0x9908b0dfU : 0);
        y ^= y >> 11;
        y ^= y << 7 & 0x9d2c5680U;
        y ^= y << 15 & 0xefc60000U;
        table[k] = y ^ y >> 18;
    }
}

static void list_lanes(const tgen_engine *engine, uint32_t *table) {
    if (engine->kind == TGEN_ENGINE_CK)
        start_ck(engine, table);
    else if (engine->kind == TGEN_ENGINE_MRG)
        start_rocrand(TGEN_ENGINE_MRG, engine, table);
    else
        start_rocrand(TGEN_ENGINE_XORWOW, engine, table);
    tgen_jump *jumps = (tgen_jump *)(table + (size_t)TGEN_STATE_WORDS * engine->lanes);
    tgen_jump segment = jump_over(engine->kind, (uint64_t)TGEN_SEGMENT_ROWS * engine->group, 0);
    jumps[0] = jump_over(engine->kind, 0, 0);
    for (uint32_t i = 1; i < tgen_lanes_segments(engine); i++)
        jumps[i] = compose(engine->kind, jumps[i - 1], segment);
}

bool tgen_engine_prepare(tgen_engine *engine) {
    if (engine->kind < TGEN_ENGINE_MT19937)
        return true;
    bool listed = engine->kind == TGEN_ENGINE_MT19937;
    engine->table_bytes = listed ? sizeof(uint32_t) * (engine->words + 1)
                                 : sizeof(uint32_t) * TGEN_STATE_WORDS * engine->lanes +
                                       sizeof(tgen_jump) * tgen_lanes_segments(engine);
    uint32_t *table = calloc(1, engine->table_bytes);
    if (table)
        (listed ? list_mt19937 : list_lanes)(engine, table);
    engine->table = table;
    return table != NULL;
}

tgen_lanes_batch tgen_lanes_plan(const tgen_engine *engine, uint64_t first, uint64_t count) {
    uint64_t row_words = (uint64_t)engine->group * engine->lanes,
             repeated = row_words * engine->repeat;
    uint64_t reach =
        (uint64_t)tgen_lanes_segments(engine) * TGEN_SEGMENT_ROWS * repeated - first % repeated;
    count = count < reach ? count : reach;
    uint64_t last = first + count - 1;
    tgen_lanes_batch batch = {.first = first,
                              .count = count,
                              .first_row = first / repeated,
                              .rows = last / repeated - first / repeated + 1,
                              .lanes = engine->lanes};
    if (first / row_words == last / row_words) {
        batch.first_lane = (uint32_t)(first % row_words / engine->group);
        batch.lanes = (uint32_t)(last % row_words / engine->group) - batch.first_lane + 1;
    }
    batch.jump = jump_over(engine->kind, batch.first_row * engine->group, 0);
    return batch;
}
