/* The replayed engines' kernels. */
#ifndef TGEN_KERNELS_GPU_REPLAY_H
#define TGEN_KERNELS_GPU_REPLAY_H

#include "kernels/gpu/chain.h"
#include "kernels/replay/setup.h"

/* A batch of a lanes engine's words, for the general kernel. A thread is one lane in one segment.
 */
template <tgen_engine_kind Kind>
__global__ __launch_bounds__(THREADS) void words_kernel(const tgen_engine engine,
                                                        const tgen_lanes_batch batch,
                                                        uint32_t *words) {
    uint32_t strand = thread_number(), segment = strand / batch.lanes;
    if ((uint64_t)segment * TGEN_SEGMENT_ROWS < batch.rows)
        tgen_lanes_run(Kind, &engine, &batch, batch.first_lane + strand % batch.lanes, segment,
                       words, 1);
}

/* Takes a batch of a lanes engine's words through a chain. A thread is the lanes that make one
 * packet, for several segments in a row, so that it jumps only once. The batch has whole packets.
 */
template <typename Chain, tgen_engine_kind Kind, int Group, int Repeat>
__global__ __launch_bounds__(CHAIN_THREADS) void lanes_kernel(const chain_job job) {
    constexpr int WIDTH = Chain::lanes / Group;
    constexpr int UNROLLED_LANES =
        Kind == TGEN_ENGINE_CK ? 4 / Group : 5; /* a whole state's words */
    static_assert(WIDTH <= TGEN_STRANDS && Chain::drawing == 1);
    const tgen_lanes_batch &batch = job.batch;
    uint32_t thread = thread_number<CHAIN_THREADS>(), across = batch.lanes / WIDTH;
    if (thread >= job.threads)
        return;
    uint32_t segment = thread / across * job.segments;
    uint32_t lane = batch.first_lane + thread % across * WIDTH;
    tgen_strands s;
    tgen_lanes_start(Kind, &job.engine, &batch, lane, segment, s, WIDTH);

    uint64_t row = (uint64_t)segment * TGEN_SEGMENT_ROWS, row_packets = job.engine.lanes / WIDTH;
    uint32_t rows = tgen_min_u32((uint32_t)(batch.rows - row), job.segments * TGEN_SEGMENT_ROWS);
    /* In packets. It wraps before the batch. */
    uint64_t at =
        (batch.first_row + row) * Repeat * row_packets + lane / WIDTH - batch.first / Chain::lanes;
    Chain chain;
#pragma unroll UNROLLED_LANES
    for (uint32_t done = 0; done < rows; done++) {
        uint32_t words[Chain::stages * Chain::lanes] = {};
        TGEN_UNROLL
        for (int k = 0; k < Chain::lanes; k++)
            words[k] = tgen_lanes_next(Kind, s, k / Group);
        auto copies = packet_of<Repeat>([&](uint32_t copy) {
            chain_place place = {{}, copy, 0};
            return chain.run(job.steps, place, words);
        });
        TGEN_UNROLL
        for (int copy = 0; copy < Repeat; copy++, at += row_packets)
            if (at < batch.count / Chain::lanes)
                store(job.out + at * Chain::packet_bytes, copies.at[copy]);
    }
}

/* Takes whole tiles of Philox's words through a chain. A block makes a tile. */
template <typename Chain, tgen_engine_kind Kind>
__global__ __launch_bounds__(CHAIN_THREADS) void philox_kernel(const chain_job job) {
    static_assert(Chain::count == 4 && Chain::lanes == 4 && Chain::drawing == 1);
    tgen_engine engine = job.engine;
    engine.kind = Kind;
    engine.group = 4;
    uint64_t first = (uint64_t)blockIdx.x * (TGEN_TILE / 4) + threadIdx.x;
    Chain chain;
#pragma unroll 4
    for (uint32_t k = 0; k < TGEN_TILE / 4; k += CHAIN_THREADS) {
        tgen_counter counter =
            tgen_engine_counter(&engine, job.span.global.first / Chain::packet_bytes + first + k);
        tgen_quad words = tgen_philox(engine.seed, counter.low, counter.high);
        chain_place place = {};
        store(job.out + (first + k) * Chain::packet_bytes, chain.run(job.steps, place, words.w));
    }
}

#endif
