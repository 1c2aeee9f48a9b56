/* Which arrays a GPU is checked on. A check costs a millisecond, which adds up in a job of ten
 * thousand tensors, so arrays that differ only in name, seed and shape share a limited number. */
#ifndef TGEN_RUN_TRUST_H
#define TGEN_RUN_TRUST_H

#include "base/array.h"

#include <jansson.h>

enum { TGEN_CHECKS_A_KIND = 256 };

/* Whether the array is to be checked. `tally` is an object that counts the checks so far. */
bool tgen_trust_needs_check(json_t *tally, const tgen_array *array);

#endif
