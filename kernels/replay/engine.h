/* A replayed engine: where the words of a program's first step come from, if not the native stream.
 * Words are numbered in the order in which that step takes them. */
#ifndef TGEN_KERNELS_REPLAY_ENGINE_H
#define TGEN_KERNELS_REPLAY_ENGINE_H

#include "kernels/stream.h"

#include <stddef.h>

typedef enum {
    TGEN_ENGINE_NATIVE,
    TGEN_ENGINE_PHILOX,
    TGEN_ENGINE_CURAND,  /* Philox in the order of cuRAND's host API */
    TGEN_ENGINE_MT19937, /* its words are all in the table */
    TGEN_ENGINE_CK,      /* this and the following are lanes.h's */
    TGEN_ENGINE_XORWOW,
    TGEN_ENGINE_MRG
} tgen_engine_kind;

typedef struct {
    tgen_engine_kind kind;
    uint32_t version; /* of the native stream, for every step; anything but 2 means 1 */
    /* Output is rows of one `group` of words from each lane; each row comes `repeat` times. */
    uint32_t lanes, group, repeat;
    uint64_t seed, subsequence, offset;
    uint64_t words; /* MT19937: how many the table holds */
    const uint32_t *table;
    size_t table_bytes;
} tgen_engine;

enum { TGEN_CURAND_LANES = 65536 };

typedef struct {
    uint64_t low, high;
} tgen_counter;

/* The Philox counter of words 4 x quad to 4 x quad + 3, the offset's whole quads added. */
TGEN_INLINE tgen_counter tgen_engine_counter(const tgen_engine *engine, uint64_t quad) {
    quad += engine->offset / 4;
    tgen_counter plain = {quad, engine->subsequence};
    /* Its lanes take turns, each for a group of one quad or of two. */
    uint32_t second = engine->group / 8;
    uint64_t turn = quad >> second;
    tgen_counter curand = {turn / TGEN_CURAND_LANES << second | (quad & second),
                           turn % TGEN_CURAND_LANES};
    return engine->kind == TGEN_ENGINE_CURAND ? curand : plain;
}

/* Words beyond the table belong to no element. */
TGEN_INLINE uint32_t tgen_engine_listed(const tgen_engine *engine, uint64_t word) {
    return word < engine->words ? engine->table[word] : 0;
}

#endif
