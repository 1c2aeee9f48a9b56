/* An output's way from its lock to its final name: starting, checkpoints, resuming, publishing.
 *
 * The ledger gets its entry before the partial output is made. So a partial with no entry beside it
 * may be somebody else's file, and only --force removes it. */
#ifndef TGEN_RUN_STORE_H
#define TGEN_RUN_STORE_H

#include "run/ledger.h"
#include "run/pipeline.h"

typedef struct {
    /* Set by the caller. The output's recipe must be final by tgen_store_open. */
    const tgen_run *run;
    tgen_output output;
    tgen_plan *plan;   /* tgen_store_open takes out what is done already */
    uint64_t *digests; /* as in tgen_task; tgen_store_open sets those of what is done */

    tgen_ledger ledger;
    char *partial;
    tgen_file *file;   /* NULL when there is nothing left to write */
    bool published;    /* the output has its final name */
    bool owns_partial; /* this run made or resumed it */
    bool has_progress; /* the partial holds work that a later run can use */
    bool aggregated;   /* an earlier run wrote to it by two-phase writes */
} tgen_store;

/* All are agreed. This one refuses an output that is in use, or cannot be made. */
tgen_status tgen_store_lock(tgen_store *store, tgen_error *err);

/* Creates the partial output or, with --resume, finds out what is left to do. */
tgen_status tgen_store_open(tgen_store *store, tgen_error *err);

/* Writes to the open file, with checkpoints where the format can be resumed. */
tgen_sink tgen_store_sink(tgen_store *store);

/* Marks the file whole, once `digests` are final. */
tgen_status tgen_store_finish(tgen_store *store, uint64_t digest, tgen_error *err);

tgen_status tgen_store_publish(tgen_store *store, tgen_error *err);

/* Always the last call. After a failure it removes a partial output that is of no use, and adds to
 * the message what became of it. */
void tgen_store_close(tgen_store *store, tgen_status outcome, tgen_error *err);

#endif
