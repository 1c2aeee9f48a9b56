/* One step of an inference server: sequences, their new and cached tokens, and their pages. */
#ifndef TGEN_COMPILE_BATCH_H
#define TGEN_COMPILE_BATCH_H

#include "settings/params.h"

enum { TGEN_MAX_BATCH = 1 << 22 }; /* tokens, pages, and entries of a block table */

typedef struct {
    uint64_t key;
    uint64_t sequences, decoding; /* the first `decoding` of them have one new token each */
    uint64_t tokens, cached;      /* new and old, in all */
    uint64_t max_len, page, pages;
    double sigma;
    int64_t pad;

    /* Set by tgen_batch_draw, and owned. */
    uint32_t *fresh, *old; /* each sequence's tokens */
    uint32_t *given_out;   /* the pages, in the order of the sequences */
} tgen_batch;

/* Reads and checks the first group of fields. A failure is left in `dist`. */
tgen_batch tgen_batch_read(tgen_params *dist, uint64_t seed);

/* False when memory runs out. Free the batch in either case. */
bool tgen_batch_draw(tgen_batch *batch);
void tgen_batch_free(tgen_batch *batch);

#endif
