#include "compile/batch.h"

#include "base/size.h"
#include "kernels/steps/random.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { DRAW_FRESH, DRAW_OLD, DRAW_PAGES };

static uint64_t read_count(tgen_params *dist, const char *key, uint64_t fallback, uint64_t least) {
    return (uint64_t)tgen_param_int(dist, key, fallback, least, TGEN_MAX_BATCH);
}

/* The most pages that any lengths can take, and the one that padding names. */
static uint64_t pages_needed(const tgen_batch *batch) {
    return (batch->tokens + batch->cached - batch->sequences) / batch->page + batch->sequences +
           (batch->pad >= 0);
}

tgen_batch tgen_batch_read(tgen_params *dist, uint64_t seed) {
    tgen_batch batch = {.key = tgen_stream_key(seed, tgen_param_text(dist, "key", "batch"))};
    tgen_param_require(dist, "sequences");
    tgen_param_require(dist, "tokens");
    batch.sequences = read_count(dist, "sequences", 1, 1);
    batch.decoding = (uint64_t)tgen_param_int(dist, "decoding", 0, 0, batch.sequences);
    batch.tokens = read_count(dist, "tokens", batch.sequences, batch.sequences);
    batch.cached = read_count(dist, "cached", 0, 0);
    uint64_t all = batch.tokens + batch.cached, prefills = batch.sequences - batch.decoding;
    if (all > TGEN_MAX_BATCH)
        tgen_params_refuse(dist, NULL, "tokens and cached may add up to at most 2^22");
    batch.max_len = (uint64_t)tgen_param_int(dist, "max_len", all, 1, INT32_MAX);
    batch.sigma = tgen_param_real(dist, "sigma", 1);
    batch.page = read_count(dist, "page", 16, 1);
    batch.pad = (int64_t)tgen_param_int(dist, "pad", -1, INT32_MIN, INT32_MAX);
    batch.pages = read_count(dist, "pages", pages_needed(&batch), 1);
    if (batch.sigma < 0 || batch.sigma > 4)
        tgen_params_refuse(dist, "sigma", "must be from 0 to 4, not %g", batch.sigma);
    if (prefills == 0 && batch.tokens != batch.sequences)
        tgen_params_refuse(dist, "tokens", "must be %" PRIu64 " when every sequence is decoding",
                           batch.sequences);
    if (all > batch.sequences * batch.max_len ||
        batch.tokens - batch.decoding > prefills * batch.max_len)
        tgen_params_refuse(dist, "max_len", "%" PRIu64 " is too short for so many tokens",
                           batch.max_len);
    if (batch.pages < pages_needed(&batch))
        tgen_params_refuse(dist, "pages", "these tokens can take %" PRIu64 ", not %" PRIu64,
                           pages_needed(&batch), batch.pages);
    return batch;
}

typedef struct {
    double weight;
    uint32_t room, sequence;
} claim;

/* Those that fill up soonest come first. */
static int by_fullness(const void *left, const void *right) {
    const claim *a = left, *b = right;
    double x = a->room / a->weight, y = b->room / b->weight;
    return x != y ? (x > y) - (x < y) : (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* Adds `total` tokens to the `lengths` from `first` on, in proportion to lognormal weights, as far
 * as max_len has room. Weights are whole numbers, so that their sums are exact. */
static void share_out(const tgen_batch *batch, uint64_t draw, uint64_t first, uint64_t total,
                      uint32_t *lengths, claim *claims) {
    uint64_t count = batch->sequences - first, rooms = 0;
    double weights = 0;
    for (uint64_t k = 0; k < count; k++) {
        uint32_t sequence = (uint32_t)(first + k);
        double normal[2];
        tgen_normal_pair_f64(tgen_philox(batch->key, sequence, draw).w, M_SQRT2 * batch->sigma, 0,
                             normal);
        claims[k] = (claim){ceil(fmin(0x1p12 * tgen_exp_f64(normal[0]), 0x1p30)),
                            (uint32_t)batch->max_len - batch->fresh[sequence], sequence};
        weights += claims[k].weight;
        rooms += claims[k].room;
    }
    qsort(claims, count, sizeof *claims, by_fullness);
    for (const claim *c = claims; c < claims + count; c++) {
        rooms -= c->room;
        uint64_t share = (uint64_t)rint((double)total * (c->weight / weights));
        share = tgen_max(tgen_min(share, c->room), total - tgen_min(total, rooms));
        lengths[c->sequence] += (uint32_t)share;
        total -= share;
        weights -= c->weight;
    }
    assert(total == 0);
}

/* Shuffles all pages but the one that pads the block table. */
static void shuffle_pages(tgen_batch *batch) {
    uint32_t *pages = batch->given_out;
    for (uint32_t page = 0, count = 0; page < batch->pages; page++) {
        if (page == batch->pad)
            continue;
        tgen_quad drawn = tgen_philox(batch->key, count, DRAW_PAGES);
        uint64_t place = tgen_join(drawn.w[0], drawn.w[1]) % (count + 1);
        pages[count++] = pages[place];
        pages[place] = page;
    }
}

bool tgen_batch_draw(tgen_batch *batch) {
    claim *claims = calloc(batch->sequences, sizeof *claims);
    batch->fresh = calloc(batch->sequences, sizeof *batch->fresh);
    batch->old = calloc(batch->sequences, sizeof *batch->old);
    batch->given_out = calloc(batch->pages, sizeof *batch->given_out);
    bool made = claims && batch->fresh && batch->old && batch->given_out;
    if (made) {
        for (uint64_t k = 0; k < batch->sequences; k++)
            batch->fresh[k] = 1;
        share_out(batch, DRAW_FRESH, batch->decoding, batch->tokens - batch->sequences,
                  batch->fresh, claims);
        share_out(batch, DRAW_OLD, 0, batch->cached, batch->old, claims);
        shuffle_pages(batch);
    }
    free(claims);
    return made;
}

void tgen_batch_free(tgen_batch *batch) {
    free(batch->fresh);
    free(batch->old);
    free(batch->given_out);
}
