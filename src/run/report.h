/* What a run tells of itself: the object of --json and --report, and the closing summary. */
#ifndef TGEN_RUN_REPORT_H
#define TGEN_RUN_REPORT_H

#include "run/target.h"
#include "run/work.h"

/* Agreed. Refuses, before the work, a --report that cannot be written or would replace an input. */
tgen_status tgen_report_check(const tgen_run *run, tgen_error *err);

/* For rank 0. The report's path relative to an output that it lies in; else empty. */
tgen_path tgen_report_name_in(const tgen_run *run, const char *output);

/* Refuses one inside an output that may hold no other files. */
tgen_status tgen_report_check_outside(const tgen_run *run, const char *output, tgen_error *err);

/* Whether --json or --report was given. If not, there is no need to make a report. */
bool tgen_report_wanted(const tgen_run *run);

/* Whether a report is wanted of a run that ended so. A refused or failed one has none. */
bool tgen_report_covers(const tgen_run *run, tgen_status outcome);

/* Agreed. Gives rank 0 an object with the keys that every command has, and the others NULL. `bytes`
 * is this rank's share; `outcome` becomes the key "status". */
tgen_status tgen_report_create(const tgen_run *run, tgen_status outcome, uint64_t bytes,
                               json_t **report, tgen_error *err);

/* Adds "tensors", "bytes" and, unless `digests` is NULL, "digest". Accepts a NULL report. Of very
 * many tensors each entry is folded into its text, so only the next two functions can take it. */
void tgen_report_add_tensors(json_t *report, const tgen_recipe *recipe, const uint64_t *digests);
json_t *tgen_report_unfold(json_t *entry); /* a new reference */
bool tgen_report_print(json_t *report, size_t flags, FILE *stream);

/* Adds "folder" and "shards", for a folder of safetensors. The second gives them as a line. */
void tgen_report_add_folder(json_t *report, const tgen_layout *layout);
tgen_error tgen_report_tell_folder(const json_t *report);

/* Adds "file" and "format", each unless it is NULL. As above. */
void tgen_report_add_output(json_t *report, const char *path, const tgen_format *format);

/* Adds the plan, and to each rank's share its blocks of the largest array. As above. */
void tgen_report_add_work(json_t *report, const tgen_work *work);

/* Adds "resumed_bytes", "straggler", "io" and a set's "files_per_second". As above. */
void tgen_report_add_target(json_t *report, const tgen_target *target, int straggler);

/* Agreed. Prints the report for --json, saves it for --report, and frees it. */
tgen_status tgen_report_emit(const tgen_run *run, json_t *report, tgen_error *err);

/* Agreed. The same, with the message of a failed `outcome` as "error". Returns that outcome, unless
 * the report cannot be delivered. */
tgen_status tgen_report_conclude(const tgen_run *run, json_t *report, tgen_status outcome,
                                 tgen_error *err);

/* Collective. Says "VERB TITLE: 4.00 GiB in 2.1 s (1.90 GiB/s) on 4 ranks, digest ...". It names a
 * straggler, and gives its rank or -1. */
int tgen_report_summary(const tgen_target *target, const char *verb);

/* TGEN_DATA_DIFFER if --expect names another digest. */
tgen_status tgen_report_expect(const tgen_run *run, uint64_t digest, tgen_error *err);

#endif
