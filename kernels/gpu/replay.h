/* The replayed engines' own kernels. */
#ifndef TGEN_KERNELS_GPU_REPLAY_H
#define TGEN_KERNELS_GPU_REPLAY_H

#include "kernels/gpu/fused.h"
#include "kernels/replay/setup.h"

/* A batch of a lanes engine's words. A thread is one lane in one segment. */
template <tgen_engine_kind Kind>
__global__ __launch_bounds__(THREADS) void lanes_kernel(const tgen_engine engine,
                                                        const tgen_lanes_batch batch,
                                                        uint32_t *words) {
    uint32_t strand = (uint32_t)thread_number(), segment = strand / batch.lanes;
    if ((uint64_t)segment * TGEN_SEGMENT_ROWS < batch.rows)
        tgen_lanes_run(Kind, &engine, &batch, batch.first_lane + strand % batch.lanes, segment,
                       words, 1);
}

/* CK's uniform fill in f32. A thread is four lanes, for `segments` segments in a row, so that it
 * jumps only once. The batch starts and ends at a multiple of 4. */
static __global__ __launch_bounds__(THREADS) void ck_uniform_kernel(const fused_job job,
                                                                    const tgen_lanes_batch batch,
                                                                    uint32_t segments) {
    using Values = packet<float, TGEN_STRANDS>;
    uint32_t across = batch.lanes / TGEN_STRANDS;
    uint32_t segment = (uint32_t)thread_number() / across * segments;
    uint32_t lane = batch.first_lane + (uint32_t)thread_number() % across * TGEN_STRANDS;
    uint64_t row = (uint64_t)segment * TGEN_SEGMENT_ROWS;
    if (row >= batch.rows)
        return;
    tgen_strands s;
    tgen_lanes_start(TGEN_ENGINE_CK, &job.engine, &batch, lane, segment, s, TGEN_STRANDS);
    uint64_t at = (batch.first_row + row) * job.engine.lanes + lane - batch.first;
    uint32_t rows = tgen_min_u32((uint32_t)(batch.rows - row), segments * TGEN_SEGMENT_ROWS);
#pragma unroll 4
    for (uint32_t done = 0; done < rows; done++, at += job.engine.lanes) {
        uint32_t words[TGEN_STRANDS];
        TGEN_UNROLL
        for (int k = 0; k < TGEN_STRANDS; k++)
            words[k] = tgen_lanes_next(TGEN_ENGINE_CK, s, k);
        Values values;
        from_words<TGEN_OP_ck_uniform, TGEN_STRANDS>(&job.first, words, values.at);
        if (at < batch.count) /* `at` wraps before the batch */
            *(Values *)((float *)job.out + at) = values;
    }
}

static bool is_ck_uniform(const tgen_program &program) {
    return program.count == 1 && program.steps[0].op == TGEN_OP_ck_uniform &&
           program.engine.lanes % TGEN_STRANDS == 0;
}

/* Philox into 32-bit values. A block makes a tile. */
template <tgen_op Source, tgen_engine_kind Kind>
__global__ __launch_bounds__(THREADS) void philox_kernel(const fused_job job) {
    using Values = packet<typename row<Source>::Out, 4>;
    tgen_engine engine = job.engine;
    engine.kind = Kind;
    engine.group = 4;
    uint64_t first = (uint64_t)blockIdx.x * (TGEN_TILE / 4) + threadIdx.x;
#pragma unroll 4
    for (uint32_t k = 0; k < TGEN_TILE / 4; k += THREADS) {
        tgen_counter counter =
            tgen_engine_counter(&engine, job.first_tile * (TGEN_TILE / 4) + first + k);
        tgen_quad words = tgen_philox(engine.seed, counter.low, counter.high);
        Values values;
        from_words<Source, 4>(&job.first, words.w, values.at);
        ((Values *)job.out)[first + k] = values;
    }
}

template <tgen_engine_kind Kind> static fused_kernel find_philox_kernel(tgen_op op) {
    switch (op) {
    case TGEN_OP_words: return {philox_kernel<TGEN_OP_words, Kind>, THREADS};
    case TGEN_OP_roc_uniform_f32: return {philox_kernel<TGEN_OP_roc_uniform_f32, Kind>, THREADS};
    case TGEN_OP_roc_normal_f32: return {philox_kernel<TGEN_OP_roc_normal_f32, Kind>, THREADS};
    default: return {};
    }
}

static fused_kernel find_replay_kernel(const tgen_program &program) {
    const tgen_engine &engine = program.engine;
    if (program.count != 1 || engine.offset % 4 != 0 || engine.kind > TGEN_ENGINE_CURAND)
        return {};
    return (engine.kind == TGEN_ENGINE_PHILOX
                ? find_philox_kernel<TGEN_ENGINE_PHILOX>
                : find_philox_kernel<TGEN_ENGINE_CURAND>)(program.steps[0].op);
}

#endif
