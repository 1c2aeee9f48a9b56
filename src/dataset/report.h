/* What the reports of generating and verifying a dataset share. */
#ifndef TGEN_DATASET_REPORT_H
#define TGEN_DATASET_REPORT_H

#include "dataset/manifest.h"
#include "dataset/member.h"
#include "dataset/share.h"
#include "run/run.h"

/* Adds "format", "files", "bytes", "tensors" and, if they are known, "file" and "digest". Accepts
 * a NULL report. */
void tgen_set_report_add_set(json_t *report, const char *folder, const tgen_manifest *manifest);

/* Collective, after a run that made every file once. Adds each tensor's "bytes" and "digest". */
void tgen_set_report_add_tallies(json_t *report, const tgen_member *member, MPI_Comm comm);

/* Adds to each rank's share the ranges of its "files". As above. */
void tgen_set_report_add_shares(json_t *report, const tgen_deal *deal);

/* The {rank, host, device} that wrote a file, by such a report, which is untrusted. They are null
 * for a file of an earlier run, which that one resumed. */
json_t *tgen_set_report_writer(const json_t *report, uint64_t file);

/* "168 npz files in FOLDER". `folder` may be NULL. */
tgen_path tgen_set_title(const tgen_fileset *files, uint64_t count, const char *folder);

#endif
