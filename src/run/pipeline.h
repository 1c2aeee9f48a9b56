/* The one pipeline: the slabs of some work are filled, and handed to a sink. Only the calling
 * thread uses MPI. */
#ifndef TGEN_RUN_PIPELINE_H
#define TGEN_RUN_PIPELINE_H

#include "run/meter.h"
#include "run/ring.h"

/* What is known of each array from the bytes that were made. Pieces' sums combine in any order. */
typedef struct {
    uint64_t *digests, *crcs;
} tgen_sums;

/* Zeros. False when memory runs out. Free `digests` alone. */
bool tgen_sums_create(tgen_sums *sums, size_t arrays);

/* How far all ranks have come. It does not depend on their number. */
typedef struct {
    size_t array;   /* for blocks: the arrays before this one are done */
    json_t *left;   /* on rank 0: the stretches of that one that are not, or else the ranges */
    uint64_t bytes; /* of arrays, that the task has made */
    tgen_sums sums; /* on rank 0 */
} tgen_progress;

/* A sink with no `take` discards: nothing is stored, and only the digests are made. */
typedef struct {
    void *self;
    tgen_taker *take;
    int in_flight; /* threads that may call `take` at once */
    /* All ranks call `take` together, on one stage. Those with no slab in it pass NULL. */
    bool collective;
    uint64_t slab_bytes;  /* if not 0, the size that it needs */
    uint64_t ample_bytes; /* if not 0, a smaller default will do */
    /* Optional, and agreed. Makes the progress durable, and is also called when all is done. */
    tgen_status (*checkpoint)(void *self, const tgen_progress *progress, tgen_error *err);
    uint64_t checkpoint_bytes; /* at most this much, of all ranks, is taken between two calls */
} tgen_sink;

typedef struct {
    const tgen_work *work;
    tgen_sink sink;
    MPI_Comm comm;     /* of the work's ranks, and not a collective sink's own */
    tgen_meter *meter; /* or NULL */
    /* On entry rank 0 has those of what is done, and the others zeros. On success all have the
     * whole arrays'. All zeros if they are not wanted, for a sink with no checkpoints. */
    tgen_sums sums;
    tgen_ranges *late; /* or NULL; gets where this rank's slabs had bytes that were not final */
    uint64_t bytes;    /* set to those of arrays that this rank made */
} tgen_task;

/* The size of this rank's slabs, unless a sink or its checkpoints need another. */
uint64_t tgen_pipeline_slab_bytes(const tgen_run *run);

/* Agreed over the task's ranks. A caught signal gives TGEN_STOPPED, after a last checkpoint. */
tgen_status tgen_pipeline_run(const tgen_run *run, tgen_task *task, tgen_error *err);

#endif
