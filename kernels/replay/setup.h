/* The host's part of the replayed engines: first states, jumps and tables. */
#ifndef TGEN_KERNELS_REPLAY_SETUP_H
#define TGEN_KERNELS_REPLAY_SETUP_H

#include "kernels/replay/lanes.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives the engine its table, which the caller frees. False when memory runs out. */
bool tgen_engine_prepare(tgen_engine *engine);

/* Plans the longest start of words [first, first + count) that the table's jumps reach. It takes
 * time logarithmic in `first`. */
tgen_lanes_batch tgen_lanes_plan(const tgen_engine *engine, uint64_t first, uint64_t count);

#ifdef __cplusplus
}
#endif
#endif
