/* A dataset's way from its lock to its manifest: starting, checkpoints, resuming, growing,
 * replacing.
 *
 * A complete dataset stays until its replacement is whole. That is made in a hidden staging folder,
 * as a dataset of its own, and then moved up. */
#ifndef TGEN_DATASET_COMMIT_H
#define TGEN_DATASET_COMMIT_H

#include "dataset/member.h"
#include "io/output/checkpoint.h"

typedef struct {
    /* Set by the caller. */
    const tgen_run *run;
    const char *folder;
    tgen_manifest
        *wanted; /* it gets its bytes when work begins, and its digest when it is complete */
    tgen_member *member;

    /* Set by tgen_set_commit_open. */
    const char *workplace; /* where the files go; NULL until the work has begun */
    tgen_selection left;   /* the files that are still to make; the caller frees its ranges */
    uint64_t done_digest;  /* of the others */

    tgen_path staging, shelter;    /* hidden sub-folders, for replacing and for growing */
    tgen_manifest present, staged; /* of the folder and of `staging` */
    tgen_checkpoint checkpoint;
    bool made_folder;
} tgen_set_commit;

/* For one rank. Refuses a path that cannot be a dataset's folder. */
tgen_status tgen_set_inspect(const char *folder, tgen_error *err);

/* Agreed. Keeps other jobs out of an existing folder. The checkpoint is held on rank 0. */
tgen_status tgen_set_lock(const tgen_run *run, const char *folder, tgen_checkpoint *checkpoint,
                          tgen_error *err);

/* Agreed. The first makes and locks the folder. The second finds out by --force, --resume and
 * --grow what is left to do. If that is nothing at all, `wanted` is complete. */
tgen_status tgen_set_commit_lock(tgen_set_commit *commit, tgen_error *err);
tgen_status tgen_set_commit_open(tgen_set_commit *commit, tgen_error *err);

/* A sweep's `save`, for a commit. */
tgen_status tgen_set_commit_save(void *self, const tgen_ranges *left, uint64_t digest,
                                 tgen_error *err);

/* Agreed. For when that sweep has ended on every rank, and `wanted` is complete. */
tgen_status tgen_set_commit_publish(tgen_set_commit *commit, tgen_error *err);

/* Always the last call. After a failure it adds to the message how to go on. */
void tgen_set_commit_close(tgen_set_commit *commit, tgen_status outcome, tgen_error *err);

#endif
