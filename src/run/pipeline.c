#include "run/pipeline.h"

#include "base/size.h"
#include "library/context.h"
#include "run/ring.h"
#include "run/stop.h"

#include <stdlib.h>

static const uint64_t MIB = 1 << 20;

/* How long ranks work alone between two meetings, when the sink lets them. It is a time and not a
 * size, so that fast and slow ranks arrive together. */
static const double LEG_SECONDS = 0.2;

struct tgen_pipeline {
    tgen_ring *ring;
    uint64_t slab_bytes, discard_bytes;
    bool on_gpu;
};

static uint64_t default_slab_bytes(const tgen_run *run) {
    if (run->on_gpu || run->options->deflate)
        return 16 * MIB;
    return tgen_min(16, 4 * (uint64_t)run->threads) * MIB;
}

tgen_pipeline *tgen_pipeline_create(const tgen_run *run) {
    tgen_pipeline *pipeline = malloc(sizeof *pipeline);
    tgen_ring *ring = tgen_ring_create(run->context);
    if (!pipeline || !ring) {
        free(pipeline);
        tgen_ring_free(ring);
        return NULL;
    }
    /* Two slabs in the ring and one being compared stay under 256 MiB. Deflate needs more copies.
     */
    uint64_t asked = run->options->slab, most = (run->options->deflate ? 16 : 64) * MIB;
    uint64_t unstored = run->on_gpu ? 65536 * MIB : 16 * MIB * (uint64_t)run->threads;
    *pipeline =
        (tgen_pipeline){.ring = ring,
                        .slab_bytes = asked ? tgen_min(asked, most) : default_slab_bytes(run),
                        .discard_bytes = asked ? tgen_min(asked, unstored) : unstored,
                        .on_gpu = run->on_gpu};
    return pipeline;
}

void tgen_pipeline_free(tgen_pipeline *pipeline) {
    if (pipeline)
        tgen_ring_free(pipeline->ring);
    free(pipeline);
}

uint64_t tgen_pipeline_slab_bytes(const tgen_pipeline *pipeline) { return pipeline->slab_bytes; }

/* One rank's way through a task. */
typedef struct {
    tgen_task *task;
    tgen_ring *ring;
    const tgen_slab *next; /* NULL once this rank has finished */
    uint64_t unsaved;      /* bytes taken since the last checkpoint */
    uint64_t stride;       /* the smallest slab size of any rank */
    uint64_t allowance;    /* this rank's part of what may be */
} journey;

/* What the ranks vote on when they meet. The largest value wins. */
enum { ARRAYS_LEFT, SIGNAL, SAVE_NOW, SHOW_NOW, QUESTIONS };

static tgen_status take_next(journey *way, tgen_error *err) {
    tgen_task *task = way->task;
    const tgen_slab *slab = way->next;
    tgen_status status = TGEN_OK;
    if (task->sink.take)
        status = task->sink.take(task->sink.self, slab->array, &slab->box, slab->data, err);
    if (status != TGEN_OK)
        return status;
    if (task->digests)
        task->digests[slab->array] += slab->digest;
    task->bytes += slab->bytes;
    way->unsaved += slab->bytes;
    tgen_ring_drop(way->ring);
    return tgen_ring_peek(way->ring, &way->next, err);
}

static tgen_status work_alone(journey *way, tgen_error *err) {
    tgen_status status = TGEN_OK;
    double until = tgen_seconds() + LEG_SECONDS;
    while (status == TGEN_OK && way->next && !tgen_stop_signal() && tgen_seconds() < until)
        status = take_next(way, err);
    return status;
}

static bool has_slab_of(const journey *way, size_t array) {
    return way->next && way->next->array == array;
}

/* One round of the sink; or one for each of many small arrays, which a meeting would outweigh. */
static tgen_status work_together(journey *way, size_t array, tgen_error *err) {
    const tgen_sink *sink = &way->task->sink;
    size_t end = array + tgen_max(1, tgen_plan_small_arrays(way->task->plan, array, way->stride));
    tgen_status status = TGEN_OK;
    for (; array < end && status == TGEN_OK; array++)
        status = has_slab_of(way, array) ? take_next(way, err)
                                         : sink->take(sink->self, array, NULL, NULL, err);
    return status;
}

static tgen_status meet(const journey *way, tgen_status status, uint64_t votes[QUESTIONS],
                        tgen_error *err) {
    const tgen_task *task = way->task;
    const tgen_slab *next = status == TGEN_OK ? way->next : NULL;
    votes[ARRAYS_LEFT] = next ? task->plan->array_count - next->array : 0;
    votes[SIGNAL] = (uint64_t)tgen_stop_signal();
    votes[SAVE_NOW] = next && way->unsaved > 0 &&
                      way->unsaved + tgen_max(next->bytes, way->stride) > way->allowance;
    votes[SHOW_NOW] = task->meter && tgen_meter_due(task->meter);
    if (task->sink.collective)
        return tgen_agree_or_abort(task->comm, status, votes, QUESTIONS, err);
    tgen_allreduce(task->comm, votes, QUESTIONS, MPI_MAX);
    return tgen_agree(task->comm, status, err);
}

/* Collective. Rank 0 gets the sums of the first `count` digests, and the others start again at 0.
 */
static void collect_digests(tgen_task *task, size_t count) {
    tgen_allreduce(task->comm, task->digests, count, MPI_SUM);
    for (size_t i = 0; i < count && tgen_rank(task->comm) != 0; i++)
        task->digests[i] = 0;
}

/* Agreed. `array` is the first one that any rank has work left in. */
static tgen_status save_progress(journey *way, size_t array, tgen_error *err) {
    tgen_task *task = way->task;
    if (!task->sink.checkpoint)
        return TGEN_OK;
    way->unsaved = 0;
    collect_digests(task, array + 1);
    json_t *mine = has_slab_of(way, array) ? tgen_cursor_left(way->next->from) : json_array();
    json_t *by_rank, *left = json_array();
    tgen_status status = tgen_gather_json(task->comm, mine, &by_rank, err);
    for (size_t rank = 0; rank < json_array_size(by_rank); rank++)
        if (json_array_extend(left, json_array_get(by_rank, rank)) != 0)
            status = tgen_no_memory(err);
    status = tgen_agree(task->comm, status, err);
    if (status == TGEN_OK) {
        tgen_progress progress = {array, left, task->digests};
        status = task->sink.checkpoint(task->sink.self, &progress, err);
    }
    json_decref(by_rank);
    json_decref(left);
    return status;
}

/* Collective. */
static void show_progress(const tgen_task *task) {
    uint64_t done = task->bytes;
    tgen_allreduce(task->comm, &done, 1, MPI_SUM);
    if (task->meter)
        tgen_meter_show(task->meter, done);
}

/* Agreed. `status` is this rank's so far. */
static tgen_status travel(journey *way, tgen_status status, tgen_error *err) {
    tgen_task *task = way->task;
    for (;;) {
        uint64_t votes[QUESTIONS];
        tgen_status agreed = meet(way, status, votes, err);
        if (agreed != TGEN_OK || status != TGEN_OK || votes[ARRAYS_LEFT] == 0)
            return agreed;
        size_t array = task->plan->array_count - votes[ARRAYS_LEFT];
        if (votes[SIGNAL] || votes[SAVE_NOW])
            status = save_progress(way, array, err);
        if (status != TGEN_OK)
            return status;
        if (votes[SIGNAL])
            return tgen_stopped((int)votes[SIGNAL], err);
        if (votes[SHOW_NOW])
            show_progress(task);
        status = task->sink.collective ? work_together(way, array, err) : work_alone(way, err);
    }
}

tgen_status tgen_pipeline_run(tgen_pipeline *pipeline, tgen_task *task, tgen_error *err) {
    const tgen_sink *sink = &task->sink;
    const tgen_plan *plan = task->plan;
    journey way = {.task = task, .ring = pipeline->ring, .allowance = UINT64_MAX};
    tgen_ring_order order = {.plan = plan,
                             .rank = tgen_rank(task->comm),
                             .slab_bytes =
                                 sink->take ? pipeline->slab_bytes : pipeline->discard_bytes,
                             .store = sink->take != NULL,
                             .trusted = task->trusted || !pipeline->on_gpu};
    if (sink->checkpoint) {
        way.allowance = tgen_max(4096, sink->checkpoint_bytes / (uint64_t)plan->ranks);
        order.slab_bytes = tgen_min(order.slab_bytes, way.allowance);
    }
    order.ahead = order.store && tgen_plan_rank_bytes(plan, order.rank) > order.slab_bytes;

    way.stride = order.slab_bytes;
    tgen_allreduce(task->comm, &way.stride, 1, MPI_MIN);

    task->bytes = 0;
    tgen_status status = tgen_ring_start(way.ring, &order, err);
    if (status == TGEN_OK)
        status = tgen_ring_peek(way.ring, &way.next, err);
    status = travel(&way, status, err);
    tgen_ring_halt(way.ring);
    if (task->meter)
        tgen_meter_end(task->meter);
    if (status == TGEN_OK && task->digests)
        tgen_allreduce(task->comm, task->digests, plan->array_count, MPI_SUM);
    return status;
}

static tgen_status write_slab(void *file, size_t array, const tgen_box *box, const void *data,
                              tgen_error *err) {
    return tgen_file_write(file, array, box, data, err);
}

tgen_sink tgen_sink_of_file(tgen_file *file) {
    return (tgen_sink){.self = file, .take = write_slab, .collective = true};
}

uint64_t tgen_digest_of_run(const tgen_recipe *recipe, const uint64_t *digests) {
    uint64_t digest = 0;
    for (size_t i = 0; i < recipe->array_count; i++)
        digest += tgen_digest_named(recipe->arrays[i]->name, digests[i]);
    return digest;
}
