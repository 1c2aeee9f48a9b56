/* The one pipeline: the plan's slabs are filled, and handed to a sink.
 *
 * A thread fills a ring of buffers ahead of the calling thread, which does all MPI and I/O. */
#ifndef TGEN_RUN_PIPELINE_H
#define TGEN_RUN_PIPELINE_H

#include "run/meter.h"
#include "run/plan.h"
#include "run/run.h"

typedef struct tgen_pipeline tgen_pipeline;

/* How far all ranks have come. It does not depend on their number. */
typedef struct {
    size_t array;            /* the arrays before this one are done */
    json_t *left;            /* the spans of this one that are not; on rank 0 only */
    const uint64_t *digests; /* of what is done of each array, up to and with this one */
} tgen_progress;

/* A sink with no `take` discards: nothing is stored, and only the digests are made. */
typedef struct {
    void *self;
    tgen_status (*take)(void *self, size_t array, const tgen_box *box, const void *data,
                        tgen_error *err);
    /* All ranks call `take` together, on one array. Those with no slab of it pass a NULL box. */
    bool collective;
    /* Optional, and agreed; for a collective sink. Makes the progress durable. */
    tgen_status (*checkpoint)(void *self, const tgen_progress *progress, tgen_error *err);
    uint64_t checkpoint_bytes; /* at most this much, of all ranks, is taken between two calls */
} tgen_sink;

typedef struct {
    const tgen_plan *plan;
    tgen_sink sink;
    MPI_Comm comm;     /* of the plan's ranks, and not the sink's own; MPI_COMM_SELF will do */
    tgen_meter *meter; /* or NULL */
    bool trusted;      /* arrays like these have passed tgen_context_check already */
    /* One an array. On entry rank 0 has those of what is done, and the others zeros. On success all
     * have the whole arrays'. NULL if they are not wanted, for a sink with no checkpoints. */
    uint64_t *digests;
    uint64_t bytes; /* set to what this rank made */
} tgen_task;

/* For the run's open device. One pipeline serves any number of tasks, one after the other, with the
 * same buffers and thread. NULL when memory runs out. */
tgen_pipeline *tgen_pipeline_create(const tgen_run *run);
void tgen_pipeline_free(tgen_pipeline *pipeline);

/* The size of this rank's slabs. tgen_plan_largest_slab gives the most that a sink can get. */
uint64_t tgen_pipeline_slab_bytes(const tgen_pipeline *pipeline);

/* Agreed over the task's ranks. A caught signal gives TGEN_STOPPED, after a last checkpoint. */
tgen_status tgen_pipeline_run(tgen_pipeline *pipeline, tgen_task *task, tgen_error *err);

/* The sink that writes to an open file. */
tgen_sink tgen_sink_of_file(tgen_file *file);

/* The run's digest, from those of its arrays. */
uint64_t tgen_digest_of_run(const tgen_recipe *recipe, const uint64_t *digests);

#endif
