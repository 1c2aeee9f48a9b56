/* Engines that replay other libraries. Each reads its own settings and the distribution's, and
 * refuses what its library does not have. */
#ifndef TGEN_COMPILE_REPLAY_REPLAY_H
#define TGEN_COMPILE_REPLAY_REPLAY_H

#include "compile/builder.h"

typedef void tgen_replay(tgen_builder *builder, tgen_params *engine, tgen_params *dist);

tgen_replay tgen_replay_ck, tgen_replay_philox, tgen_replay_xorwow, tgen_replay_mrg;

/* The encoding of `round: ck-stochastic`, which any engine may use. */
void tgen_ck_encode_stochastic(tgen_builder *builder, bool values);

/* CK's rotary code cuts bf16 off instead of rounding it. */
void tgen_ck_truncate_bf16(tgen_builder *builder);

#endif
