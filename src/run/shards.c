#include "run/shards.h"

#include "base/values.h"
#include "run/plan.h"

#include <assert.h>
#include <stdlib.h>

void tgen_shards_free(tgen_shards *shards) {
    free(shards->left.items);
    free(shards->cuts);
    *shards = (tgen_shards){0};
}

tgen_range tgen_shards_stage(const tgen_shards *shards, size_t stage) {
    return (tgen_range){stage > 0 ? shards->cuts[stage - 1] : 0,
                        stage < shards->cut_count ? shards->cuts[stage] : shards->size};
}

/* How what is left of a stage is dealt out. */
typedef struct {
    tgen_range range;
    uint64_t bytes, count;
    uint64_t
        first_rank; /* it moves on from stage to stage, where there are too few shards for all */
} deal;

static deal deal_of(const tgen_shards *shards, size_t stage) {
    deal cards = {.range = tgen_shards_stage(shards, stage)};
    uint64_t ranks = (uint64_t)shards->ranks,
             least = tgen_max(TGEN_LEAST_SHARD, shards->shard_unit);
    cards.bytes = tgen_ranges_size(&shards->left, cards.range);
    cards.count = tgen_min(ranks, tgen_max(1, cards.bytes / least));
    cards.first_rank = cards.count < ranks ? cards.range.begin / least % ranks : 0;
    return cards;
}

static uint64_t shard_start(const tgen_shards *shards, const deal *cards, uint64_t shard) {
    if (shard == 0 || shard >= cards->count)
        return shard ? cards->range.end : cards->range.begin;
    uint64_t unit = shards->shard_unit;
    uint64_t even = tgen_ranges_nth(&shards->left, cards->range,
                                    tgen_share_start(cards->bytes, cards->count, shard));
    return tgen_min((even + unit / 2) / unit * unit, cards->range.end);
}

static tgen_range shard_of(const tgen_shards *shards, size_t stage, uint64_t rank) {
    if (shards->turn_bytes)
        return (tgen_range){tgen_min(rank * shards->turn_bytes, shards->size), shards->size};
    deal cards = deal_of(shards, stage);
    uint64_t ranks = (uint64_t)shards->ranks, shard = (rank + ranks - cards.first_rank) % ranks;
    return (tgen_range){shard_start(shards, &cards, shard), shard_start(shards, &cards, shard + 1)};
}

bool tgen_shard_next(tgen_shard_cursor *cursor, uint64_t bytes, tgen_range *slab) {
    const tgen_shards *shards = cursor->shards;
    tgen_range *window = &cursor->window;
    for (;;) {
        size_t i = tgen_ranges_find(&shards->left, window->begin);
        *slab = i < shards->left.count ? tgen_range_meet(shards->left.items[i], *window)
                                       : (tgen_range){0};
        if (!tgen_range_is_empty(*slab))
            break;
        if (cursor->entered > shards->cut_count)
            return false;
        *window = shard_of(shards, cursor->entered++, (uint64_t)cursor->rank);
        assert(window->begin % shards->unit == 0 || window->begin == shards->size);
    }
    uint64_t unit = shards->unit, start = slab->begin / unit * unit;
    bytes = shards->turn_bytes ? shards->turn_bytes : tgen_max(bytes / unit, 1) * unit;
    slab->end = start + tgen_min(slab->end - start, bytes);
    uint64_t others = ((uint64_t)shards->ranks - 1) * shards->turn_bytes;
    window->begin = slab->end + tgen_min(others, window->end - slab->end);
    return true;
}

int tgen_shards_owner(const tgen_shards *shards, uint64_t position) {
    if (!tgen_ranges_have(&shards->left, position))
        return -1;
    if (shards->turn_bytes)
        return (int)(position / shards->turn_bytes % (uint64_t)shards->ranks);
    size_t stage = 0;
    while (stage < shards->cut_count && shards->cuts[stage] <= position)
        stage++;
    deal cards = deal_of(shards, stage);
    uint64_t low = 0, high = cards.count - 1; /* to the first shard that ends after the position */
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (shard_start(shards, &cards, middle + 1) > position)
            high = middle;
        else
            low = middle + 1;
    }
    return (int)((low + cards.first_rank) % (uint64_t)shards->ranks);
}

json_t *tgen_shards_to_json(const tgen_shards *shards) {
    return json_pack("{so so so so so}", "size", tgen_count_to_json(shards->size), "unit",
                     tgen_count_to_json(shards->unit), "shard_unit",
                     tgen_count_to_json(shards->shard_unit), "cuts",
                     tgen_counts_to_json(shards->cuts, (int)shards->cut_count), "left",
                     tgen_ranges_to_json(&shards->left));
}

bool tgen_shards_from_json(tgen_shards *shards, const json_t *object) {
    const json_t *cuts = json_object_get(object, "cuts");
    shards->cut_count = json_array_size(cuts);
    shards->cuts = calloc(shards->cut_count + 1, sizeof *shards->cuts);
    bool valid =
        shards->cuts && tgen_counts_from_json(cuts, (int)shards->cut_count, shards->cuts) &&
        tgen_count_from_json(json_object_get(object, "size"), &shards->size) &&
        tgen_count_from_json(json_object_get(object, "unit"), &shards->unit) &&
        tgen_count_from_json(json_object_get(object, "shard_unit"), &shards->shard_unit) &&
        tgen_ranges_from_json(json_object_get(object, "left"), shards->size, &shards->left);
    for (size_t i = 0; valid && i < shards->cut_count; i++)
        valid = shards->cuts[i] <= tgen_shards_stage(shards, i + 1).end;
    return valid && shards->unit > 0 && shards->shard_unit >= shards->unit;
}
