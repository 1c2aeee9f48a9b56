/* Which rank makes which positions of a layout. Every cut lies on a whole page of its file, so no
 * page has two writers. A rank works out its own shards alone, in memory that the number of ranks
 * does not change. */
#ifndef TGEN_RUN_SHARDS_H
#define TGEN_RUN_SHARDS_H

#include "base/ranges.h"

typedef struct {
    int ranks;
    uint64_t size;
    uint64_t unit,
        shard_unit;      /* slabs begin on a multiple of the first, and shards of the second */
    uint64_t turn_bytes; /* if not 0, the ranks take turns at slabs of this size, in order */
    tgen_ranges left;    /* what is to do */
    /* The file is dealt out in stages, one after the other, each among all ranks. These are where
     * the second and later ones begin: ascending multiples of `shard_unit`. */
    uint64_t *cuts;
    size_t cut_count;
} tgen_shards;

void tgen_shards_free(tgen_shards *shards);

tgen_range tgen_shards_stage(const tgen_shards *shards, size_t stage);

/* The rank that makes a position, or -1 if that is not left to do. */
int tgen_shards_owner(const tgen_shards *shards, uint64_t position);

/* All but the ranks. Reading takes untrusted JSON; free the shards after a failure too. */
json_t *tgen_shards_to_json(const tgen_shards *shards);
bool tgen_shards_from_json(tgen_shards *shards, const json_t *object);

/* A place in one rank's work. It can be copied. Begin with only the first two fields set. */
typedef struct {
    const tgen_shards *shards;
    int rank;
    size_t entered;    /* stages; the present one is the last of them */
    tgen_range window; /* of the shard in that stage: what has not been passed */
} tgen_shard_cursor;

/* The rank's next slab: at most `bytes`, but at least a unit. False after the last. */
bool tgen_shard_next(tgen_shard_cursor *cursor, uint64_t bytes, tgen_range *slab);

#endif
