/* The table of steps as types, so that a kernel can be a template over steps. */
#ifndef TGEN_KERNELS_GPU_ROWS_H
#define TGEN_KERNELS_GPU_ROWS_H

#include "kernels/gpu/runtime.h"
#include "kernels/program.h"
#include "kernels/steps/all.h"

template <tgen_op Op> struct row;

#define ROW_ONCE false
#define ROW_RETRY true
#define ROW(name, group_size, word_count, InType, OutType, out_count, kind)                        \
    template <> struct row<TGEN_OP_##name> {                                                       \
        using In = InType;                                                                         \
        using Out = OutType;                                                                       \
        enum {                                                                                     \
            group = (group_size),                                                                  \
            words = (word_count),                                                                  \
            outs = (out_count),                                                                    \
            retries = ROW_##kind                                                                   \
        };                                                                                         \
        TGEN_DEVICE auto run(const tgen_step *step, tgen_at at, const uint32_t *drawn,             \
                             const In *in, Out *out) {                                             \
            return tgen_step_##name(step, at, drawn, in, out);                                     \
        }                                                                                          \
    };
TGEN_ALL_STEPS(ROW)

/* Values that one instruction loads or stores. */
template <typename T, int Count> struct alignas(sizeof(T) * Count) packet { T at[Count]; };

/* Takes `Count` neighbouring words through a first step that makes a value of each. */
template <tgen_op Op, int Count>
TGEN_DEVICE void from_words(const tgen_step *step, const uint32_t *words,
                            typename row<Op>::Out *out) {
    TGEN_UNROLL
    for (int k = 0; k < Count; k += row<Op>::group)
        row<Op>::run(step, tgen_at{}, words + k, nullptr, out + k);
}

TGEN_DEVICE uint64_t thread_number() { return (uint64_t)blockIdx.x * THREADS + threadIdx.x; }

#endif
