/* Takes every rank through its share of the files.
 *
 * No rank waits for another before its share is done: they compare notes by collective calls that
 * do not block, between files. */
#ifndef TGEN_DATASET_SWEEP_H
#define TGEN_DATASET_SWEEP_H

#include "dataset/member.h"
#include "dataset/share.h"
#include "run/meter.h"
#include "run/run.h"

typedef struct {
    tgen_member *member; /* with its run, and the ranks that share its files */
    const tgen_selection *selection;
    tgen_range window;
    tgen_meter meter;

    void *self;
    /* Deals with the member's file, and leaves its part of the set's digest in the member. */
    tgen_status (*visit)(void *self, tgen_error *err);

    bool writes; /* then its work is made durable */

    /* Optional, for rank 0. Records the files that are left, and the digest of those that are not.
     * Beyond the files in hand, at most tgen_run_checkpoint_bytes are ever unrecorded. */
    tgen_status (*save)(void *saver, const tgen_ranges *left, uint64_t digest, tgen_error *err);
    void *saver;

    uint64_t digest; /* set to that of all the files, on success */
} tgen_sweep;

/* Agreed. A failure or a caught signal stops all ranks, after a last checkpoint. */
tgen_status tgen_sweep_run(tgen_sweep *sweep, tgen_error *err);

/* Agreed. The exact bytes of the selected files. Where that takes long, the ranks share the work,
 * it says so, and a signal stops it. */
tgen_status tgen_sweep_measure(const tgen_run *run, const tgen_selection *selection,
                               uint64_t *bytes, tgen_error *err);

#endif
