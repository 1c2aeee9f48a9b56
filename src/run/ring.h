/* One rank's slabs, in its work's order. A thread can fill them ahead of time, and other threads
 * can take several at once; whatever no thread does, the caller's does. They are dropped in order.
 */
#ifndef TGEN_RUN_RING_H
#define TGEN_RUN_RING_H

#include "io/output/render.h"
#include "run/run.h"
#include "run/work.h"

typedef struct tgen_ring tgen_ring;

typedef struct {
    size_t stage;
    tgen_box box;     /* of array `stage`, where the work is blocks */
    tgen_range range; /* where it is not */
    void *data;       /* NULL when only digests are made */
    tgen_outcome outcome;

    tgen_cursor from; /* the place in the plan just before the box */
    tgen_range rest;  /* the shard, from the range on */
} tgen_slab;

/* `worker` is below TGEN_MAX_WORKERS, and no two threads have the same. */
typedef tgen_status tgen_taker(void *self, int worker, size_t stage, const tgen_slab *slab,
                               tgen_error *err);

typedef struct {
    const tgen_work *work;
    int rank;
    uint64_t slab_bytes;
    tgen_taker *take; /* or NULL, to store nothing */
    void *self;
    bool ahead; /* a thread fills */
    int takers; /* then so many threads take; with fewer than 2 the caller's does */
} tgen_ring_order;

/* Buffers and threads are made when first needed, and then kept. NULL when memory runs out. */
tgen_ring *tgen_ring_create(const tgen_run *run);
void tgen_ring_free(tgen_ring *ring);

/* The ring has the context to itself from here until tgen_ring_halt, which must always follow. */
tgen_status tgen_ring_start(tgen_ring *ring, const tgen_ring_order *order, tgen_error *err);
void tgen_ring_halt(tgen_ring *ring);

/* Waits for the oldest slab, which stays valid until it is dropped. NULL after the last one. */
tgen_status tgen_ring_peek(tgen_ring *ring, const tgen_slab **slab, tgen_error *err);

/* Returns once that slab has been taken. */
tgen_status tgen_ring_take(tgen_ring *ring, tgen_error *err);
void tgen_ring_drop(tgen_ring *ring);

/* Returns once no thread is taking. None does until the next tgen_ring_take. */
void tgen_ring_pause(tgen_ring *ring);

#endif
