/* An output's entry in the ledger: which file is being made, and how far it has come. */
#ifndef TGEN_RUN_PROGRESS_H
#define TGEN_RUN_PROGRESS_H

#include "run/pipeline.h"

/* `progress` is NULL before the first checkpoint. NULL when memory runs out. */
json_t *tgen_progress_entry(const tgen_output *output, const tgen_progress *progress,
                            bool aggregated);

/* What sets the entry's file apart from this output, for a message. NULL if nothing does. */
const char *tgen_progress_conflict(const json_t *entry, const tgen_output *output);

/* Whether the entry, which may be NULL, records any work; and any by two-phase writes. */
bool tgen_progress_is_begun(const json_t *entry);
bool tgen_progress_is_aggregated(const json_t *entry);

/* Takes what is done out of the plan, and sets its digests. False if the entry does not fit. */
bool tgen_progress_apply(const json_t *entry, tgen_plan *plan, uint64_t *digests);

#endif
