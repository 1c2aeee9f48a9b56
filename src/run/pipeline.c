#include "run/pipeline.h"

#include "parallel/stop.h"

#include <stdlib.h>
#include <string.h>

static const uint64_t MIB = 1 << 20;

/* How long ranks work alone between two meetings, when the sink lets them. It is a time and not a
 * size, so that fast and slow ranks arrive together. */
static const double ALONE_SECONDS = 0.2;

bool tgen_sums_create(tgen_sums *sums, size_t arrays) {
    sums->digests = calloc(2 * arrays + 1, sizeof *sums->digests);
    sums->crcs = sums->digests ? sums->digests + arrays : NULL;
    return sums->digests;
}

/* Two slabs in the ring and one being compared stay under 256 MiB. Deflate needs more copies. */
uint64_t tgen_pipeline_slab_bytes(const tgen_run *run) {
    const tgen_options *options = run->options;
    if (options->slab)
        return tgen_min(options->slab, (options->deflate ? 16 : 64) * MIB);
    return run->on_gpu || options->deflate ? 16 * MIB
                                           : tgen_min(16, 4 * (uint64_t)run->threads) * MIB;
}

static uint64_t unstored_slab_bytes(const tgen_run *run) {
    uint64_t most = run->on_gpu ? 65536 * MIB : 16 * MIB * (uint64_t)run->threads;
    return run->options->slab ? tgen_min(run->options->slab, most) : most;
}

/* One rank's way through a task. */
typedef struct {
    const tgen_run *run;
    tgen_task *task;
    const tgen_slab *next; /* NULL once this rank has finished */
    uint64_t unsaved;      /* bytes taken since the last checkpoint */
    uint64_t allowance;    /* the most that this rank may take so */
    uint64_t stride;       /* the smallest slab size of any rank */
} pass;

/* What the ranks vote on when they meet. The largest value wins. */
enum { STAGES_LEFT, SIGNAL, SAVE_NOW, SHOW_NOW, QUESTIONS };

static uint64_t size_of(const tgen_slab *slab) {
    return tgen_max(slab->outcome.bytes, slab->range.end - slab->range.begin);
}

static tgen_status take_next(pass *state, tgen_error *err) {
    tgen_task *task = state->task;
    const tgen_outcome *outcome = &state->next->outcome;
    tgen_status status = tgen_ring_take(state->run->ring, err);
    if (status != TGEN_OK)
        return status;
    for (size_t i = 0; task->sums.digests && i < outcome->term_count; i++) {
        task->sums.digests[outcome->terms[i].array] += outcome->terms[i].digest;
        task->sums.crcs[outcome->terms[i].array] ^= outcome->terms[i].crc;
    }
    if (task->late && !tgen_ranges_add(task->late, outcome->late))
        return tgen_no_memory(err);
    task->bytes += outcome->bytes;
    state->unsaved += size_of(state->next);
    tgen_ring_drop(state->run->ring);
    return tgen_ring_peek(state->run->ring, &state->next, err);
}

static bool must_save(const pass *state) {
    return state->next && state->unsaved > 0 &&
           state->unsaved + tgen_max(size_of(state->next), state->stride) > state->allowance;
}

static bool has_slab_in(const pass *state, size_t stage) {
    return state->next && state->next->stage == stage;
}

/* Ranks that make ranges keep to one stage at a time. */
static tgen_status work_alone(pass *state, size_t stage, tgen_error *err) {
    tgen_status status = TGEN_OK;
    double until = tgen_seconds() + ALONE_SECONDS;
    while (status == TGEN_OK && state->next && !tgen_stop_signal() && !must_save(state) &&
           tgen_seconds() < until && (!state->task->work->layout || has_slab_in(state, stage)))
        status = take_next(state, err);
    return status;
}

/* One round of the sink; or one for each of many small arrays, which a meeting would outweigh. */
static tgen_status work_together(pass *state, size_t stage, tgen_error *err) {
    const tgen_sink *sink = &state->task->sink;
    const tgen_work *work = state->task->work;
    size_t end =
        stage +
        tgen_max(1, work->layout ? 0 : tgen_plan_small_arrays(&work->plan, stage, state->stride));
    tgen_status status = TGEN_OK;
    for (; stage < end && status == TGEN_OK; stage++)
        status = has_slab_in(state, stage) ? take_next(state, err)
                                           : sink->take(sink->self, 0, stage, NULL, err);
    return status;
}

static tgen_status meet(const pass *state, tgen_status status, uint64_t votes[QUESTIONS],
                        tgen_error *err) {
    const tgen_task *task = state->task;
    const tgen_slab *next = status == TGEN_OK ? state->next : NULL;
    votes[STAGES_LEFT] = next ? tgen_work_stages(task->work) - next->stage : 0;
    votes[SIGNAL] = (uint64_t)tgen_stop_signal();
    votes[SAVE_NOW] = next && must_save(state);
    votes[SHOW_NOW] = task->meter && tgen_meter_due(task->meter);
    if (task->sink.collective)
        return tgen_agree_or_abort(task->comm, status, votes, QUESTIONS, err);
    tgen_allreduce(task->comm, votes, QUESTIONS, MPI_MAX);
    return tgen_agree(task->comm, status, err);
}

/* Collective. Gives every rank the sums of all. */
static void pool_sums(tgen_task *task) {
    const tgen_work *work = task->work;
    tgen_allreduce(task->comm, task->sums.digests, work->plan.array_count, MPI_SUM);
    if (work->layout && work->layout->has_array_crcs)
        tgen_allreduce(task->comm, task->sums.crcs, work->plan.array_count, MPI_BXOR);
}

/* Agreed. */
static tgen_status list_blocks_left(const pass *state, size_t stage, json_t **left,
                                    tgen_error *err) {
    json_t *mine = has_slab_in(state, stage) ? tgen_cursor_left(state->next->from) : json_array(),
           *by_rank;
    tgen_status status = tgen_gather_json(state->task->comm, mine, &by_rank, err);
    *left = json_array();
    for (size_t rank = 0; rank < json_array_size(by_rank); rank++)
        if (json_array_extend(*left, json_array_get(by_rank, rank)) != 0)
            status = tgen_no_memory(err);
    json_decref(by_rank);
    return tgen_agree(state->task->comm, status, err);
}

static int compare_beginnings(const void *a, const void *b) {
    uint64_t first = ((const tgen_range *)a)->begin, second = ((const tgen_range *)b)->begin;
    return (first > second) - (first < second);
}

/* Agreed. No rank has counted a slab of a later stage. */
static tgen_status list_ranges_left(const pass *state, size_t stage, json_t **left,
                                    tgen_error *err) {
    const tgen_shards *shards = &state->task->work->shards;
    MPI_Comm comm = state->task->comm;
    size_t count = tgen_rank(comm) == 0 ? (size_t)shards->ranks + 1 : 1;
    tgen_range mine = has_slab_in(state, stage) ? state->next->rest : (tgen_range){0};
    tgen_range *windows = calloc(count, sizeof *windows);
    tgen_ranges ranges = {0};
    tgen_status status = tgen_agree(comm, windows ? TGEN_OK : tgen_no_memory(err), err);
    if (status == TGEN_OK) {
        MPI_Gather(&mine, 2, MPI_UINT64_T, windows, 2, MPI_UINT64_T, 0, comm);
        if (stage < shards->cut_count)
            windows[count - 1] = (tgen_range){shards->cuts[stage], shards->size};
        qsort(windows, count, sizeof *windows, compare_beginnings);
        bool listed = true;
        for (size_t i = 0; i < count; i++)
            listed &= tgen_ranges_add_within(&ranges, &shards->left, windows[i]);
        *left = listed ? tgen_ranges_to_json(&ranges) : NULL;
        status = tgen_agree(comm, *left ? TGEN_OK : tgen_no_memory(err), err);
    }
    free(ranges.items);
    free(windows);
    return status;
}

/* Agreed. `stage` is the first one that any rank has work left in. */
static tgen_status save_progress(pass *state, size_t stage, tgen_error *err) {
    tgen_task *task = state->task;
    if (!task->sink.checkpoint)
        return TGEN_OK;
    tgen_ring_pause(state->run->ring);
    state->unsaved = 0;
    pool_sums(task);
    if (tgen_rank(task->comm) != 0) /* or they would be added again */
        memset(task->sums.digests, 0,
               2 * task->work->plan.array_count * sizeof *task->sums.digests);
    tgen_progress progress = {stage, NULL, tgen_total(task->comm, task->bytes), task->sums};
    tgen_status status = (task->work->layout ? list_ranges_left
                                             : list_blocks_left)(state, stage, &progress.left, err);
    if (status == TGEN_OK)
        status = task->sink.checkpoint(task->sink.self, &progress, err);
    json_decref(progress.left);
    return status;
}

/* Agreed. `status` is this rank's so far. */
static tgen_status go_through(pass *state, tgen_status status, tgen_error *err) {
    tgen_task *task = state->task;
    for (;;) {
        uint64_t votes[QUESTIONS];
        tgen_status agreed = meet(state, status, votes, err);
        if (agreed != TGEN_OK || status != TGEN_OK)
            return agreed;
        size_t stage = tgen_work_stages(task->work) - votes[STAGES_LEFT];
        if (votes[SIGNAL] || votes[SAVE_NOW] || !votes[STAGES_LEFT])
            status = save_progress(state, stage, err);
        if (status != TGEN_OK || !votes[STAGES_LEFT])
            return status;
        if (votes[SIGNAL])
            return tgen_stopped((int)votes[SIGNAL], err);
        uint64_t done = votes[SHOW_NOW] ? tgen_total(task->comm, task->bytes) : 0;
        if (votes[SHOW_NOW] && task->meter)
            tgen_meter_show(task->meter, done);
        double began = tgen_seconds();
        status = (task->sink.collective ? work_together : work_alone)(state, stage, err);
        state->run->times->busy += tgen_seconds() - began;
    }
}

/* Where several slabs should be in flight, a short share is cut finer. */
static tgen_ring_order place_order(pass *state) {
    enum { FINEST_SLAB = 512 << 10, SLABS_A_TAKER = 2, MANY_ARRAYS = 50000 };
    const tgen_task *task = state->task;
    const tgen_sink *sink = &task->sink;
    const tgen_work *work = task->work;
    tgen_ring_order order = {work, tgen_rank(task->comm), .take = sink->take, .self = sink->self,
                             .takers = sink->collective ? 0 : sink->in_flight};
    uint64_t ranks = (uint64_t)work->plan.ranks;
    uint64_t share = work->layout
                         ? tgen_ranges_size(&work->shards.left, (tgen_range){0, UINT64_MAX}) / ranks
                         : tgen_plan_rank_bytes(&work->plan, order.rank);
    order.slab_bytes =
        sink->take ? tgen_pipeline_slab_bytes(state->run) : unstored_slab_bytes(state->run);
    if (sink->take && !state->run->options->slab && work->plan.array_count > MANY_ARRAYS)
        order.slab_bytes = 4 * MIB; /* their names and headers take half of a rank's 256 MiB */
    if (sink->ample_bytes && !state->run->options->slab)
        order.slab_bytes = tgen_min(order.slab_bytes, sink->ample_bytes);
    if (order.takers > 1)
        order.slab_bytes =
            tgen_min(order.slab_bytes,
                     tgen_max(FINEST_SLAB, share / SLABS_A_TAKER / (uint64_t)order.takers));
    state->allowance =
        sink->checkpoint ? tgen_max(TGEN_PAGE, sink->checkpoint_bytes / ranks) : UINT64_MAX;
    order.slab_bytes =
        sink->slab_bytes ? sink->slab_bytes : tgen_min(order.slab_bytes, state->allowance);
    order.ahead = sink->take && share > order.slab_bytes;
    return order;
}

tgen_status tgen_pipeline_run(const tgen_run *run, tgen_task *task, tgen_error *err) {
    pass state = {.run = run, .task = task};
    tgen_ring_order order = place_order(&state);
    state.stride = order.slab_bytes;
    tgen_allreduce(task->comm, &state.stride, 1, MPI_MIN);

    task->bytes = 0;
    double began = tgen_seconds();
    tgen_status status = tgen_ring_start(run->ring, &order, err);
    if (status == TGEN_OK)
        status = tgen_ring_peek(run->ring, &state.next, err);
    run->times->busy += tgen_seconds() - began;
    status = go_through(&state, status, err);
    tgen_ring_halt(run->ring);
    if (task->meter)
        tgen_meter_end(task->meter);
    if (status == TGEN_OK && task->sums.digests)
        pool_sums(task);
    return status;
}
