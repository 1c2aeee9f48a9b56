/* An output's entry in its checkpoint: which file is being made, and how far it has come. */
#ifndef TGEN_SINGLE_PROGRESS_H
#define TGEN_SINGLE_PROGRESS_H

#include "run/pipeline.h"

/* `progress` is NULL before the first checkpoint; `before` counts the bytes of earlier runs. NULL
 * when memory runs out. */
json_t *tgen_progress_entry(const tgen_file *file, const tgen_progress *progress, uint64_t before,
                            bool two_phase);

/* A copy of an entry that leaves nothing to do, for a partial output that a repair has completed.
 */
json_t *tgen_progress_finished(const json_t *entry, const tgen_file *file, tgen_sums sums);

/* What sets the entry's file apart from this output, for a message. NULL if nothing does. */
const char *tgen_progress_conflict(const json_t *entry, const tgen_output *output);

/* Whether the entry, which may be NULL, records any work; whether as blocks; and whether any by
 * two-phase writes. */
bool tgen_progress_is_begun(const json_t *entry);
bool tgen_progress_is_by_blocks(const json_t *entry);
bool tgen_progress_is_two_phase(const json_t *entry);

/* Those of the file, or NULL. Caller frees. */
json_t *tgen_progress_drafts(const json_t *entry);

/* Takes what is done out of the work, and gives its sums and bytes. False if the entry does not
 * fit.
 */
bool tgen_progress_apply(const json_t *entry, tgen_work *work, tgen_sums sums, uint64_t *bytes);

#endif
