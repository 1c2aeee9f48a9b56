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

/* Values that are loaded or stored together. */
template <typename T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) packet {
    T at[Count];
};

template <typename To, typename From> TGEN_DEVICE To same_bits(const From &from) {
    static_assert(sizeof(To) == sizeof(From), "a step's input is the output of the one before");
    To to;
    TGEN_COPY(&to, &from, sizeof to);
    return to;
}

/* `own` holds the words of the first attempt. */
template <tgen_op Op>
TGEN_DEVICE typename row<Op>::Out run_until_accepted(const tgen_step *step, tgen_at at,
                                                     tgen_quad own, typename row<Op>::In value) {
    typename row<Op>::Out next;
    for (uint32_t attempt = 1; !row<Op>::run(step, at, own.w, &value, &next); attempt++) {
        value = next;
        if (row<Op>::words > 0)
            own =
                tgen_philox(step->key, tgen_index(at), tgen_stream_counter(step->stream, attempt));
    }
    return next;
}

template <int Count> TGEN_DEVICE tgen_quad quad_of(const uint32_t *words) {
    tgen_quad quad = {};
    TGEN_UNROLL
    for (int i = 0; i < Count; i++)
        quad.w[i] = words[i];
    return quad;
}

template <int Threads = THREADS> TGEN_DEVICE uint32_t thread_number() {
    return blockIdx.x * Threads + threadIdx.x;
}

#endif
