/* OUTPUT.progress: the lock that tells a live job from a dead one, and the progress that is
 * durable. Files, folders and sets all have one. Only rank 0 uses it. What it holds is the caller's
 * own JSON.
 */
#ifndef TGEN_IO_OUTPUT_CHECKPOINT_H
#define TGEN_IO_OUTPUT_CHECKPOINT_H

#include "io/transport/paths.h"

#include <jansson.h>

#define TGEN_PROGRESS ".progress"

/* All zeros is one that is not held. */
typedef struct {
    bool held;
    tgen_path path;
    int fd;        /* that holds the lock; -1 where the transport has none */
    json_t *entry; /* what was saved last, by this job or a dead one; NULL if nothing intact was */
    char *text;    /* without a lock: all that this job saved last */
} tgen_checkpoint;

/* Locks and reads the checkpoint beside `output`. Refuses when a live job holds it. */
tgen_status tgen_checkpoint_acquire(tgen_checkpoint *checkpoint, const char *output,
                                    tgen_error *err);

/* Fails if another job has put its own in this one's place, as it can where there are no locks, or
 * they do not reach from node to node. The output is then that job's. */
tgen_status tgen_checkpoint_confirm(const tgen_checkpoint *checkpoint, tgen_error *err);

/* Replaces the entry, at once and durably. Takes over `entry`; NULL counts as a lack of memory. */
tgen_status tgen_checkpoint_save(tgen_checkpoint *checkpoint, json_t *entry, tgen_error *err);

/* Unlocks it. The file is removed unless `keep` holds and there is an entry. */
void tgen_checkpoint_release(tgen_checkpoint *checkpoint, bool keep);

#endif
