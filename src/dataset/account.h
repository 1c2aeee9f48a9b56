/* What the reports of generating and verifying a dataset share. */
#ifndef TGEN_DATASET_ACCOUNT_H
#define TGEN_DATASET_ACCOUNT_H

#include "dataset/manifest.h"
#include "dataset/member.h"
#include "dataset/share.h"
#include "run/run.h"

/* Adds "format", "files", "bytes", "tensors" and, if they are known, "file" and "digest". Accepts
 * a NULL report. */
void tgen_account_add_set(json_t *report, const char *folder, const tgen_manifest *manifest);

/* Collective, after a run that made every file once. Adds each tensor's "bytes" and "digest". */
void tgen_account_add_tallies(json_t *report, const tgen_maker *maker, MPI_Comm comm);

/* Adds to each rank's share the ranges of its "files". As above. */
void tgen_account_add_shares(json_t *report, const tgen_selection *selection,
                             const tgen_share *whole);

/* The {rank, host, device} that wrote a file, by such a report, which is untrusted. They are null
 * for a file of an earlier run, which that one resumed. */
json_t *tgen_account_writer(const json_t *report, uint64_t file);

/* Says "VERB 168 npz files in FOLDER: ...", of the files that are `done`. `folder` may be NULL. */
void tgen_account_summary(const tgen_run *run, const char *verb, const char *folder,
                          const tgen_manifest *manifest, const tgen_share *done);

#endif
