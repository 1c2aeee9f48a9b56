/* A dataset's folder while a job writes to it: its lock, its progress, and what it replaces.
 *
 * A complete dataset stays until its replacement is whole. That is made in a hidden sub-folder, as
 * a dataset of its own, and then moved up. */
#ifndef TGEN_DATASET_SITE_H
#define TGEN_DATASET_SITE_H

#include "dataset/manifest.h"
#include "dataset/path.h"
#include "dataset/share.h"
#include "run/ledger.h"
#include "run/run.h"

typedef struct {
    /* Set by the caller. */
    const tgen_run *run;
    const char *folder;
    tgen_manifest *wanted; /* it gets its digest when it is complete */

    /* Set by tgen_site_open. */
    const char *workplace; /* where the files go; NULL until the work has begun */
    tgen_selection left;   /* the files that are still to make; the caller frees its ranges */
    uint64_t done_digest;  /* of the others */

    tgen_path annex;               /* the hidden sub-folder */
    tgen_manifest present, staged; /* of the folder and of the annex */
    tgen_ledger ledger;
    bool made_folder;
} tgen_site;

/* For one rank. Refuses a path that cannot be a dataset's folder. */
tgen_status tgen_site_inspect(const char *folder, tgen_error *err);

/* The bytes that are free where the folder is or would be. False if that is not known. */
bool tgen_site_free_bytes(const char *folder, uint64_t *bytes);

/* Agreed. Keeps other jobs out of an existing folder. The ledger is held on rank 0. */
tgen_status tgen_site_lock(const tgen_run *run, const char *folder, tgen_ledger *ledger,
                           tgen_error *err);

/* Agreed. Makes and locks the folder, and finds out by --force and --resume what is left to do. If
 * that is nothing at all, `wanted` is complete. */
tgen_status tgen_site_open(tgen_site *site, tgen_error *err);

/* For rank 0. `left`, which it takes over, and `digest` are those of a sweep over `site->left`. */
tgen_status tgen_site_save(tgen_site *site, json_t *left, uint64_t digest, tgen_error *err);

/* Agreed. For when that sweep has ended on every rank, and `wanted` is complete. */
tgen_status tgen_site_finish(tgen_site *site, tgen_error *err);

/* Always the last call. After a failure it adds to the message how to go on. */
void tgen_site_close(tgen_site *site, tgen_status outcome, tgen_error *err);

#endif
