#include "dataset/sweep.h"

#include "base/size.h"
#include "run/stop.h"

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
    uint64_t next, weight, digest; /* of what this rank has done */
    tgen_file_range undone;        /* what it has not made durable */

    /* The meeting in progress. Its buffers are MPI's until it has ended. */
    bool in_meeting;
    double last_meeting;
    MPI_Request requests[2];
    uint64_t all[TALLIES];
    tgen_file_range told, *undone_by_rank; /* the latter on rank 0 */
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
    if (state->weight == state->mine[DURABLE_WEIGHT])
        return;
    tgen_status status = sweep->sync ? sweep->sync(sweep->self, message_of(state)) : TGEN_OK;
    note(state, status);
    if (status != TGEN_OK) {
        /* The system reports a lost write only once, so a later sync must not vouch for it. */
        state->weight = state->mine[DURABLE_WEIGHT];
        return;
    }
    state->undone.begin = state->next;
    state->mine[DURABLE_WEIGHT] = state->weight;
    state->mine[DURABLE_DIGEST] = state->digest;
}

static void save_progress(sweeper *state) {
    const tgen_sweep *sweep = state->sweep;
    json_t *left = json_array();
    bool listed = left != NULL;
    for (int rank = 0; rank < sweep->run->ranks && listed; rank++)
        listed = tgen_selection_append(sweep->selection, state->undone_by_rank[rank], left);
    state->saved_weight = state->all[DURABLE_WEIGHT];
    if (listed) {
        note(state,
             tgen_site_save(sweep->site, left, state->all[DURABLE_DIGEST], message_of(state)));
    } else {
        json_decref(left);
        note(state, tgen_no_memory(message_of(state)));
    }
}

static void open_meeting(sweeper *state) {
    MPI_Comm comm = state->sweep->run->comm;
    for (int i = 0; i < TALLIES; i++)
        state->all[i] = state->mine[i];
    state->told = state->undone;
    MPI_Iallreduce(MPI_IN_PLACE, state->all, TALLIES, MPI_UINT64_T, MPI_SUM, comm,
                   &state->requests[0]);
    MPI_Igather(&state->told, 2, MPI_UINT64_T, state->undone_by_rank, 2, MPI_UINT64_T, 0, comm,
                &state->requests[1]);
    state->in_meeting = true;
}

/* Acts on a meeting that has ended. True if it was the last: no rank was at work any more. */
static bool close_meeting(sweeper *state) {
    tgen_sweep *sweep = state->sweep;
    bool last = state->all[WORKING] == 0;
    uint64_t unsaved = state->all[DURABLE_WEIGHT] - state->saved_weight;
    state->in_meeting = false;
    state->last_meeting = tgen_seconds();
    state->mine[HALTED] |= state->all[HALTED] > 0;
    if (state->undone_by_rank && sweep->site && unsaved > 0 &&
        (last || unsaved >= sweep->checkpoint_bytes / 2))
        save_progress(state);
    if (!last && tgen_meter_due(&sweep->meter))
        tgen_meter_show(&sweep->meter, state->all[BYTES]);
    return last;
}

/* Moves the meetings on, without waiting. True once the last has ended. */
static bool confer(sweeper *state, bool urgent) {
    if (!state->in_meeting && (urgent || tgen_seconds() - state->last_meeting >= MEETING_SECONDS))
        open_meeting(state);
    int ended = 0;
    MPI_Status ignored[2];
    if (state->in_meeting)
        MPI_Testall(2, state->requests, &ended, ignored);
    return ended && close_meeting(state);
}

static void work(sweeper *state) {
    const tgen_sweep *sweep = state->sweep;
    uint64_t allowance = sweep->checkpoint_bytes / 2 / (uint64_t)sweep->run->ranks;
    tgen_walk walk;
    tgen_walk_start(&walk, sweep->selection, sweep->share.window);
    for (uint64_t file, bytes; !state->mine[HALTED] && tgen_walk_next(&walk, &file, &bytes);) {
        uint64_t digest = 0;
        note(state, tgen_stop_signal() ? tgen_stopped(tgen_stop_signal(), state->err)
                                       : sweep->visit(sweep->self, file, &digest, state->err));
        if (state->status != TGEN_OK)
            break;
        state->next = file + 1;
        state->digest += digest;
        state->weight += tgen_file_weight(bytes);
        state->mine[BYTES] += bytes;
        bool due = sweep->site && state->weight - state->mine[DURABLE_WEIGHT] >= allowance;
        if (due)
            make_durable(state);
        confer(state, due);
    }
    make_durable(state);
}

/* A failure on any rank counts for more than a signal, which ranks get at different times. */
static tgen_status agree_on_outcome(const sweeper *state) {
    MPI_Comm comm = state->sweep->run->comm;
    uint64_t caught = state->status == TGEN_STOPPED ? (uint64_t)tgen_stop_signal() : 0;
    tgen_allreduce(comm, &caught, 1, MPI_MAX);
    tgen_status status =
        tgen_agree(comm, state->status == TGEN_STOPPED ? TGEN_OK : state->status, state->err);
    return status == TGEN_OK && caught ? tgen_stopped((int)caught, state->err) : status;
}

tgen_status tgen_sweep_run(tgen_sweep *sweep, tgen_error *err) {
    const tgen_run *run = sweep->run;
    tgen_file_range *by_rank = run->rank == 0 ? calloc((size_t)run->ranks, sizeof *by_rank) : NULL;
    sweeper state = {.sweep = sweep,
                     .err = err,
                     .mine[WORKING] = 1,
                     .undone = sweep->share.window,
                     .undone_by_rank = by_rank};
    tgen_status status =
        tgen_agree(run->comm, run->rank == 0 && !by_rank ? tgen_no_memory(err) : TGEN_OK, err);
    if (status == TGEN_OK) {
        work(&state);
        state.mine[WORKING] = 0;
        while (!confer(&state, true))
            nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
        tgen_meter_end(&sweep->meter);
        sweep->digest = state.all[DURABLE_DIGEST];
        status = agree_on_outcome(&state);
    }
    free(by_rank);
    return status;
}
