/* An output's way from its lock to its final name: starting, checkpoints, resuming, publishing.
 *
 * The checkpoint gets its entry before the partial output is made. So a partial with no entry
 * beside it may be somebody else's file, and only --force removes it. */
#ifndef TGEN_SINGLE_COMMIT_H
#define TGEN_SINGLE_COMMIT_H

#include "io/output/checkpoint.h"
#include "run/write.h"

typedef struct {
    /* Set by the caller. The file is laid out under its partial name, and has its route. */
    tgen_writing writing;
    const tgen_extents *grid;
    bool may_share_pages;

    tgen_checkpoint checkpoint;
    uint64_t resumed_bytes;
    bool replaces;     /* on rank 0: an output under the final name may go */
    bool published;    /* the output has its final name */
    bool owns_partial; /* this run made or resumed it */
} tgen_commit;

/* These three are agreed. The first refuses an output that is in use, or cannot be made. */
tgen_status tgen_commit_lock(tgen_commit *commit, tgen_error *err);

/* Creates the partial output or, with --resume, finds out what is left to do, and sets the
 * writing's work. An output that is whole already counts as published, and gives its digests. */
tgen_status tgen_commit_open(tgen_commit *commit, tgen_error *err);

tgen_status tgen_commit_publish(tgen_commit *commit, tgen_error *err);

/* Always the last call. After a failure it removes a partial output that is of no use, and adds to
 * the message what became of it. */
void tgen_commit_close(tgen_commit *commit, tgen_status outcome, tgen_error *err);

#endif
