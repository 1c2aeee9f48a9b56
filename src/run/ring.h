/* One rank's slabs, filled in the plan's order: on demand, or ahead of time by a second thread. */
#ifndef TGEN_RUN_RING_H
#define TGEN_RUN_RING_H

#include "run/plan.h"

typedef struct tgen_ring tgen_ring;

typedef struct {
    size_t array;
    tgen_box box;
    uint64_t bytes, digest;
    void *data;       /* NULL when only digests are made */
    tgen_cursor from; /* the place in the plan just before this slab */
} tgen_slab;

typedef struct {
    const tgen_plan *plan;
    int rank;
    uint64_t slab_bytes;
    bool store, ahead;
    bool trusted; /* skips tgen_context_check */
} tgen_ring_order;

/* Buffers and the thread are made when first needed, and then kept. NULL when memory runs out. */
tgen_ring *tgen_ring_create(tgen_context *context);
void tgen_ring_free(tgen_ring *ring);

/* The ring has the context to itself from here until tgen_ring_halt, which must always follow. */
tgen_status tgen_ring_start(tgen_ring *ring, const tgen_ring_order *order, tgen_error *err);
void tgen_ring_halt(tgen_ring *ring);

/* Waits for the oldest slab, which stays valid until it is dropped. NULL after the last one. */
tgen_status tgen_ring_peek(tgen_ring *ring, const tgen_slab **slab, tgen_error *err);
void tgen_ring_drop(tgen_ring *ring);

#endif
