/* Takes every rank through its share of the files.
 *
 * No rank waits for another before its share is done: they compare notes by collective calls that
 * do not block, between files. */
#ifndef TGEN_DATASET_SWEEP_H
#define TGEN_DATASET_SWEEP_H

#include "dataset/site.h"
#include "run/meter.h"
#include "run/run.h"

typedef struct {
    const tgen_run *run;
    const tgen_selection *selection;
    tgen_share share;
    tgen_meter meter;

    void *self;
    /* Adds the file's part of the set's digest to `digest`. */
    tgen_status (*visit)(void *self, uint64_t file, uint64_t *digest, tgen_error *err);

    /* Optional. Makes this rank's work durable. */
    tgen_status (*sync)(void *self, tgen_error *err);

    tgen_site *site;           /* where the progress is recorded, or NULL */
    uint64_t checkpoint_bytes; /* beyond the files in hand, at most this much is ever unrecorded */

    uint64_t digest; /* set to that of all the files, on success */
} tgen_sweep;

/* Agreed. A failure or a caught signal stops all ranks, after a last checkpoint. */
tgen_status tgen_sweep_run(tgen_sweep *sweep, tgen_error *err);

#endif
