/* The native distributions. Each reads its settings, appends its steps and says what they yield.
 * A getter that fails gives its fallback, so only what could crash needs to check for an earlier
 * failure. */
#ifndef TGEN_COMPILE_DIST_DIST_H
#define TGEN_COMPILE_DIST_DIST_H

#include "compile/builder.h"
#include "settings/distributions.h"

typedef void tgen_dist_builder(tgen_builder *builder, tgen_params *dist);

#define TGEN_DECLARE_BUILDER(builder, ...) tgen_dist_builder tgen_dist_##builder;
TGEN_DISTRIBUTIONS(TGEN_DECLARE_BUILDER)

/* Modifiers are further keys of the distribution. */
tgen_dist_builder tgen_add_modifiers;

/* Helpers that several share, replays included. */

/* Reads `mean` and `std`, which must be finite in the precision that is drawn. */
void tgen_read_normal(const tgen_builder *builder, tgen_params *dist, double *mean, double *std);

/* Reads `min` and `max`, 0 and 1 by default, with the same condition. */
void tgen_read_bounds(const tgen_builder *builder, tgen_params *dist, double *min, double *max);

/* Turns normals into lognormals. */
void tgen_add_exp(tgen_builder *builder);

/* Reads a probability, and gives the number of 32-bit words that it stands for. */
uint64_t tgen_read_share(tgen_params *dist, const char *key, double fallback);

/* Reads an axis of the tensor. A negative one counts from the end. */
int tgen_read_axis(const tgen_builder *builder, tgen_params *params, int fallback);

/* The elements in one step along an axis, and at least 1. */
uint64_t tgen_axis_stride(const tgen_tensor *tensor, int axis);

#endif
