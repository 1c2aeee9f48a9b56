#include "dataset/sweep.h"

#include "base/size.h"
#include "parallel/stop.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

static const double MEETING_SECONDS = 0.02; /* the least time from one meeting to the next */

/* What is added up at a meeting. */
enum { WORKING, HALTED, BYTES, DURABLE_WEIGHT, DURABLE_DIGEST, TALLIES };

typedef struct {
    tgen_sweep *sweep;
    tgen_status status;
    tgen_error *err;

    uint64_t mine[TALLIES];
    tgen_mark *done;   /* what this rank has done */
    tgen_range undone; /* what it has not made durable */

    /* The meeting in progress. Its buffers are MPI's until it has ended. */
    bool in_meeting;
    double last_meeting;
    bool gathering; /* it has gone on to ask what each rank has left, for a checkpoint */
    MPI_Request request;
    uint64_t all[TALLIES];
    tgen_range told, *undone_by_rank; /* the latter on rank 0 */
    uint64_t saved_weight;
} sweeper;

/* Where a failure's message goes: the first one is kept. */
static tgen_error *message_of(const sweeper *state) {
    return state->status == TGEN_OK ? state->err : NULL;
}

static void note(sweeper *state, tgen_status status) {
    if (state->status == TGEN_OK)
        state->status = status;
    state->mine[HALTED] |= status != TGEN_OK;
}

static void make_durable(sweeper *state) {
    const tgen_sweep *sweep = state->sweep;
    note(state, tgen_member_drain(sweep->member, message_of(state)));
    if (state->done->weight == state->mine[DURABLE_WEIGHT])
        return;
    tgen_status status =
        sweep->writes ? tgen_member_sync(sweep->member, &sweep->selection->ranges,
                                         (tgen_range){state->undone.begin, state->done->next},
                                         message_of(state))
                      : TGEN_OK;
    note(state, status);
    if (status != TGEN_OK) {
        /* The system reports a lost write only once, so a later sync must not vouch for it. */
        state->done->weight = state->mine[DURABLE_WEIGHT];
        return;
    }
    state->undone.begin = state->done->next;
    state->mine[DURABLE_WEIGHT] = state->done->weight;
    state->mine[DURABLE_DIGEST] = state->done->digest;
}

static void save_progress(sweeper *state) {
    const tgen_sweep *sweep = state->sweep;
    tgen_ranges left = {0};
    bool listed = true;
    for (int rank = 0; rank < sweep->member->run->ranks && listed; rank++)
        listed =
            tgen_ranges_add_within(&left, &sweep->selection->ranges, state->undone_by_rank[rank]);
    note(state,
         listed ? sweep->save(sweep->saver, &left, state->all[DURABLE_DIGEST], message_of(state))
                : tgen_no_memory(message_of(state)));
    free(left.items);
}

/* The first rank of a group speaks for it. */
static void open_meeting(sweeper *state) {
    const tgen_member *member = state->sweep->member;
    bool speaks = tgen_rank(member->comm) == 0;
    for (int i = 0; i < TALLIES; i++)
        state->all[i] = speaks || i == WORKING || i == HALTED ? state->mine[i] : 0;
    state->told = speaks ? state->undone : (tgen_range){0};
    MPI_Iallreduce(MPI_IN_PLACE, state->all, TALLIES, MPI_UINT64_T, MPI_SUM, member->run->comm,
                   &state->request);
    state->in_meeting = true;
}

/* Acts on a meeting's answer. True if it was the last: no rank was at work any more. */
static bool go_on_meeting(sweeper *state) {
    tgen_sweep *sweep = state->sweep;
    const tgen_run *run = sweep->member->run;
    bool last = state->all[WORKING] == 0;
    uint64_t unsaved = state->all[DURABLE_WEIGHT] - state->saved_weight;
    state->mine[HALTED] |= state->all[HALTED] > 0;
    if (state->gathering && run->rank == 0)
        save_progress(state);
    state->gathering =
        sweep->save && unsaved > 0 && (last || unsaved >= tgen_run_checkpoint_bytes(run) / 2);
    if (state->gathering) {
        state->saved_weight = state->all[DURABLE_WEIGHT];
        MPI_Igather(&state->told, 2, MPI_UINT64_T, state->undone_by_rank, 2, MPI_UINT64_T, 0,
                    run->comm, &state->request);
        return false;
    }
    state->in_meeting = false;
    state->last_meeting = tgen_seconds();
    if (!last && tgen_meter_due(&sweep->meter))
        tgen_meter_show(&sweep->meter, state->all[BYTES]);
    return last;
}

/* Moves the meetings on, without waiting. True once the last has ended. */
static bool attend(sweeper *state, bool urgent) {
    if (!state->in_meeting && (urgent || tgen_seconds() - state->last_meeting >= MEETING_SECONDS))
        open_meeting(state);
    for (int ended = 1; ended && state->in_meeting;) {
        MPI_Test(&state->request, &ended, MPI_STATUS_IGNORE);
        if (ended && go_on_meeting(state))
            return true;
    }
    return false;
}

/* The ranks of a group begin a file together or not at all. */
static bool may_go_on(sweeper *state) {
    if (tgen_stop_signal())
        note(state, tgen_stopped(tgen_stop_signal(), message_of(state)));
    state->mine[HALTED] = tgen_largest(state->sweep->member->comm, state->mine[HALTED]);
    return !state->mine[HALTED];
}

static void work(sweeper *state) {
    const tgen_sweep *sweep = state->sweep;
    tgen_member *member = sweep->member;
    uint64_t allowance = tgen_run_checkpoint_bytes(member->run) / 2 / (uint64_t)member->run->ranks;
    double began = tgen_seconds(), busy = member->run->times->busy;
    tgen_walk walk;
    tgen_walk_start(&walk, sweep->selection, sweep->window);
    for (uint64_t file, bytes; tgen_walk_next(&walk, &file, &bytes) && may_go_on(state);) {
        tgen_status status = tgen_member_seek(member, file, state->err);
        note(state, status == TGEN_OK ? sweep->visit(sweep->self, state->err) : status);
        if (state->status != TGEN_OK)
            break;
        state->done->digest += member->digest;
        state->done->next = file + 1;
        state->done->weight += tgen_file_weight(bytes);
        state->mine[BYTES] += bytes;
        bool due = sweep->save && state->done->weight - state->mine[DURABLE_WEIGHT] >= allowance;
        if (due)
            make_durable(state);
        attend(state, due);
    }
    make_durable(state);
    member->run->times->busy = busy + tgen_seconds() - began;
}

/* A failure on any rank counts for more than a signal, which ranks get at different times. */
static tgen_status agree_on_outcome(const sweeper *state) {
    MPI_Comm comm = state->sweep->member->run->comm;
    uint64_t caught = state->status == TGEN_STOPPED ? (uint64_t)tgen_stop_signal() : 0;
    tgen_allreduce(comm, &caught, 1, MPI_MAX);
    tgen_status status =
        tgen_agree(comm, state->status == TGEN_STOPPED ? TGEN_OK : state->status, state->err);
    return status == TGEN_OK && caught ? tgen_stopped((int)caught, state->err) : status;
}

tgen_status tgen_sweep_run(tgen_sweep *sweep, tgen_error *err) {
    const tgen_run *run = sweep->member->run;
    tgen_range *by_rank = run->rank == 0 ? calloc((size_t)run->ranks, sizeof *by_rank) : NULL;
    sweeper state = {.sweep = sweep,
                     .err = err,
                     .done = &sweep->member->mark,
                     .mine[WORKING] = 1,
                     .undone = sweep->window,
                     .undone_by_rank = by_rank};
    tgen_status status =
        tgen_agree(run->comm, run->rank == 0 && !by_rank ? tgen_no_memory(err) : TGEN_OK, err);
    if (status == TGEN_OK) {
        *state.done = (tgen_mark){0};
        work(&state);
        state.mine[WORKING] = 0;
        while (!attend(&state, true))
            nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
        tgen_meter_end(&sweep->meter);
        sweep->digest = state.all[DURABLE_DIGEST];
        status = agree_on_outcome(&state);
    }
    free(by_rank);
    return status;
}

tgen_status tgen_sweep_measure(const tgen_run *run, const tgen_selection *selection,
                               uint64_t *bytes, tgen_error *err) {
    enum { ROUND = 1 << 20, QUICK = 1 << 25 }; /* files of a rank */
    uint64_t count = tgen_selection_count(selection, TGEN_ALL_FILES), ranks = (uint64_t)run->ranks;
    if (!tgen_sizes_are_drawn(selection->files)) {
        *bytes = tgen_selection_bytes(selection, TGEN_ALL_FILES, UINT64_MAX);
        return TGEN_OK;
    }
    if (count / ranks > QUICK)
        tgen_run_say(run, "adding up the sizes of %" PRIu64 " files, which more ranks do sooner",
                     count);
    uint64_t sum = 0, end = tgen_share_start(count, ranks, (uint64_t)run->rank + 1);
    for (uint64_t at = tgen_share_start(count, ranks, (uint64_t)run->rank), round = 0;
         round * ROUND * ranks < count; round++, at += ROUND) {
        tgen_range window = {
            tgen_ranges_nth(&selection->ranges, TGEN_ALL_FILES, at),
            tgen_ranges_nth(&selection->ranges, TGEN_ALL_FILES, tgen_min(at + ROUND, end))};
        sum += at < end ? tgen_selection_bytes(selection, window, UINT64_MAX) : 0;
        uint64_t caught = tgen_largest(run->comm, (uint64_t)tgen_stop_signal());
        if (caught)
            return tgen_stopped((int)caught, err);
    }
    *bytes = tgen_total(run->comm, sum);
    return TGEN_OK;
}
