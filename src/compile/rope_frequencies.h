/* The frequencies of each RoPE type, in double-double and with no call to libm's approximations. */
#ifndef TGEN_COMPILE_ROPE_FREQUENCIES_H
#define TGEN_COMPILE_ROPE_FREQUENCIES_H

#include "settings/params.h"

enum { TGEN_MAX_ROTARY_DIM = 4096 };

/* Reads `base`, `type` and that type's own keys from `dist`, and returns the attention factor.
 * `rotary_dim` is even and at most TGEN_MAX_ROTARY_DIM; `length` is the highest position + 1.
 * Column i makes turns[2i] + turns[2i + 1] whole turns a position; `turns` holds `rotary_dim`
 * doubles. A failure is left in `dist`. */
double tgen_rope_frequencies(tgen_params *dist, uint64_t rotary_dim, uint64_t length,
                             double *turns);

#endif
