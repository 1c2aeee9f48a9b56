/* OUTPUT.progress: the lock that tells a live job from a dead one, and the progress that is synced.
 * Only rank 0 uses it. What it holds is the caller's own JSON. */
#ifndef TGEN_RUN_LEDGER_H
#define TGEN_RUN_LEDGER_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

/* All zeros is a ledger that is not held. */
typedef struct {
    char *path, *next_path; /* NULL unless held */
    int fd;
    json_t *entry; /* what was saved last, by this job or a dead one; NULL if nothing intact was */
} tgen_ledger;

/* Locks and reads the ledger beside `output`. Refuses when a live job holds it. */
tgen_status tgen_ledger_acquire(tgen_ledger *ledger, const char *output, tgen_error *err);

/* Fails if another job has put its own ledger in this one's place, as it can where locks do not
 * reach from node to node. The output is then that job's. */
tgen_status tgen_ledger_confirm(const tgen_ledger *ledger, tgen_error *err);

/* Replaces the entry, at once and durably. Takes over `entry`; NULL counts as a lack of memory. */
tgen_status tgen_ledger_save(tgen_ledger *ledger, json_t *entry, tgen_error *err);

/* Unlocks it. The file is removed unless `keep` holds and there is an entry. */
void tgen_ledger_release(tgen_ledger *ledger, bool keep);

#endif
