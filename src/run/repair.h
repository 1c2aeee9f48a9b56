/* Rewrites what a comparison has found to differ. */
#ifndef TGEN_RUN_REPAIR_H
#define TGEN_RUN_REPAIR_H

#include "run/compare.h"

/* Agreed. Refuses a file that another program seems to have put in the place of ours. Only one with
 * its record beside it can be mistaken so. */
tgen_status tgen_repair_check_ownership(tgen_comparison *comparison, tgen_error *err);

/* Agreed, after a comparison that `maps`. Rewrites the pages that differ, each on one rank, stores
 * the digests, and leaves the file at rest. Gives the ranges that are to be compared again. */
tgen_status tgen_repair(tgen_comparison *comparison, tgen_ranges *touched, tgen_error *err);

#endif
