/* The kernel that runs any steps over any span. A block makes one tile, a pass of 1024 elements at
 * a time, and values go from step to step in shared memory. A thread is one lane of each stream. */
#ifndef TGEN_KERNELS_GPU_GENERAL_H
#define TGEN_KERNELS_GPU_GENERAL_H

#include "kernels/gpu/rows.h"

enum {
    PASS = 4 * THREADS,
    PASSES = TGEN_TILE / PASS,
    VALUE_BYTES = PASS * sizeof(uint64_t),
    DRAW_BYTES = THREADS * sizeof(tgen_quad), /* one word for each element, or one stream's state */
    MOST_SHARED_BYTES = 64 << 10
};

struct general_job {
    const tgen_program *program;
    int from, to;        /* the steps to run */
    uint64_t step_words; /* two bits for each step: its words for an element, with 3 for 4 */
    uint32_t most_words;
    tgen_span span;
    uint32_t group_tiles, pass_bytes;
    uint32_t unit; /* a power of two that divides every size and address of the span */
    uint8_t *out;
    const double *halo; /* the halo step's input, from element `halo_first` on */
    uint64_t halo_first;
    const uint32_t *words; /* a lanes engine's words, from number `words_first` on */
    uint64_t words_first;
};

struct pass_context {
    const general_job &job;
    uint64_t number; /* of the pass, in the global tensor */
    bool first;      /* of this block, so no lane is seeded yet */
    uint32_t *words;
    tgen_quad *states;
};

TGEN_DEVICE void draw_native(pass_context &pass, const tgen_step *step, uint32_t each) {
    enum { QUADS = TGEN_DRAWS / 4 };
    tgen_quad state = pass.states[threadIdx.x];
    uint64_t quad = pass.number * each;
    if (pass.first || quad % QUADS == 0) {
        state = tgen_philox(step->key, quad / QUADS * TGEN_LANES + threadIdx.x,
                            tgen_stream_counter(step->stream, 0));
        for (uint32_t skipped = 0; skipped < quad % QUADS; skipped++)
            tgen_lane_draw(&state);
    }
    for (uint32_t q = 0; q < each; q++) {
        tgen_quad draws = tgen_stream_draw(&state, pass.job.program->engine.version);
        TGEN_UNROLL
        for (uint32_t i = 0; i < 4; i++)
            pass.words[(4 * q + i) * THREADS + threadIdx.x] = draws.w[i];
    }
    pass.states[threadIdx.x] = state;
    pass.states += THREADS;
}

TGEN_DEVICE void draw_replayed(const pass_context &pass, const tgen_engine *engine, uint32_t each) {
    uint32_t count = each * PASS, skip = (uint32_t)(engine->offset % 4);
    uint64_t first = pass.number * count;
    if (engine->kind >= TGEN_ENGINE_MT19937) {
        for (uint32_t k = threadIdx.x; k < count; k += THREADS)
            pass.words[k] = engine->kind == TGEN_ENGINE_MT19937
                                ? tgen_engine_listed(engine, first + k)
                                : pass.job.words[first + k - pass.job.words_first];
        return;
    }
    for (uint32_t k = 4 * threadIdx.x; k < count + skip; k += PASS) {
        tgen_counter counter = tgen_engine_counter(engine, (first + k) / 4);
        tgen_quad quad = tgen_philox(engine->seed, counter.low, counter.high);
        TGEN_UNROLL
        for (uint32_t i = 0; i < 4; i++)
            if (k + i - skip < count)
                pass.words[k + i - skip] = quad.w[i];
    }
}

template <tgen_op Op>
TGEN_DEVICE void run_step(const pass_context &pass, const tgen_step *__restrict__ step,
                          const void *__restrict__ from, void *__restrict__ to) {
    using Row = row<Op>;
    uint64_t base = pass.number * PASS;
    const auto *in = (const typename Row::In *)__builtin_assume_aligned(from, 16);
    if constexpr (TGEN_READS_HALO(Op))
        in = pass.job.halo + (base - pass.job.halo_first);
    auto *out = (typename Row::Out *)__builtin_assume_aligned(to, 16);
#pragma unroll 1
    for (uint32_t g = threadIdx.x; g < PASS / Row::group; g += THREADS) {
        tgen_at at = {base, g * Row::group};
        if constexpr (Row::retries)
            out[g] = run_until_accepted<Op>(
                step, at, quad_of<Row::words>(pass.words + g * Row::words), in[g]);
        else
            Row::run(step, at, pass.words + g * Row::words, in + at.i, out + g * Row::outs);
    }
}

TGEN_DEVICE void run_any_step(pass_context &pass, int index, const void *in, void *out) {
    const tgen_program *program = pass.job.program;
    const tgen_step *step = &program->steps[index];
    if (uint32_t each = pass.job.step_words >> 2 * index & 3) {
        each += each == 3;
        if (index == 0 && program->engine.kind != TGEN_ENGINE_NATIVE)
            draw_replayed(pass, &program->engine, each);
        else
            draw_native(pass, step, each);
        __syncthreads();
    }
    switch (step->op) {
#define CASE(name, ...)                                                                            \
    case TGEN_OP_##name: run_step<TGEN_OP_##name>(pass, step, in, out); break;
        TGEN_ALL_STEPS(CASE)
#undef CASE
    default: break;
    }
    __syncthreads();
}

/* Gives the runs of a group their share of a pass's bytes, which start `offset` into the group. */
template <int Unit>
TGEN_DEVICE void pick_runs(const general_job &job, const uint8_t *bytes, uint64_t offset,
                           uint8_t *out) {
    using Piece = packet<uint8_t, Unit>;
    const tgen_span &span = job.span;
    for (uint32_t k = Unit * threadIdx.x; k < job.pass_bytes; k += Unit * THREADS) {
        uint64_t at = offset + k; /* wraps before the group's start, and then lies in no run */
        uint64_t run = span.runs > 1 ? at / span.global.stride : 0;
        uint64_t within = at - run * span.global.stride;
        if (run < span.runs && within < span.run)
            *(Piece *)(out + run * span.run + within) = *(const Piece *)(bytes + k);
    }
}

static __global__
__launch_bounds__(THREADS, TGEN_GENERAL_BLOCKS) void general_kernel(const general_job job) {
    extern __shared__ packet<uint8_t, 16> shared[];
    uint8_t *values = (uint8_t *)shared, *words = values + 2 * VALUE_BYTES;
    uint32_t group = blockIdx.x / job.group_tiles;
    uint64_t first = tgen_place(&job.span.global, group, 0);
    uint64_t first_pass = first / job.pass_bytes;
    uint64_t last_pass = (first + tgen_span_cover(&job.span) - 1) / job.pass_bytes;
    uint64_t tile_start = (first_pass / PASSES + blockIdx.x % job.group_tiles) * PASSES;
    uint64_t begin = tile_start > first_pass ? tile_start : first_pass;
    uint8_t *out = job.out + group * job.span.runs * job.span.run;

    uint32_t side = 0;
    for (uint64_t number = begin; number < tile_start + PASSES && number <= last_pass; number++) {
        pass_context pass = {job, number, number == begin, (uint32_t *)words,
                             (tgen_quad *)(words + job.most_words * DRAW_BYTES)};
        /* Sides alternate across passes too, so the next pass leaves this one's result alone. */
        for (int index = job.from; index < job.to; index++, side ^= VALUE_BYTES)
            run_any_step(pass, index, values + side, values + (side ^ VALUE_BYTES));
        uint64_t offset = number * job.pass_bytes - first;
        if (job.unit == 16)
            pick_runs<16>(job, values + side, offset, out);
        else if (job.unit >= 4)
            pick_runs<4>(job, values + side, offset, out);
        else
            pick_runs<1>(job, values + side, offset, out);
    }
}

#endif
