/* Queues the kernels that make a span in the GPU's memory. */
#ifndef TGEN_KERNELS_GPU_QUEUE_H
#define TGEN_KERNELS_GPU_QUEUE_H

#include "base/size.h"
#include "kernels/gpu/general.h"
#include "kernels/gpu/replay.h"
#include "kernels/gpu/state.h"

enum {
    LAUNCH_TILES = 1 << 22,   /* keeps a launch's threads countable in 32 bits */
    SCRATCH_BYTES = 64 << 20, /* for a lanes engine's words, and again for a halo step's input */
    CK_THREADS = 1 << 16,     /* enough to keep memory busy; each more is one more jump */
    LONG_RUN_TILES = 256      /* a run of this many is worth launches of its own */
};

static uint32_t element_words(const tgen_step &step) {
    return tgen_op_shape_of(step.op).words / TGEN_CHUNK;
}

static uint32_t pass_bytes(const tgen_step &step) {
    return tgen_op_shape_of(step.op).out_bytes / (TGEN_CHUNK / PASS);
}

static void queue_words(tgen_gpu *gpu, uint64_t first, uint64_t count, hipStream_t stream) {
    const tgen_engine &engine = gpu->program.engine;
    tgen_lanes_batch batch = tgen_lanes_plan(&engine, first, count);
    reserve(gpu, &gpu->words, SCRATCH_BYTES);
    launch(gpu,
           engine.kind == TGEN_ENGINE_CK       ? lanes_kernel<TGEN_ENGINE_CK>
           : engine.kind == TGEN_ENGINE_XORWOW ? lanes_kernel<TGEN_ENGINE_XORWOW>
                                               : lanes_kernel<TGEN_ENGINE_MRG>,
           batch.lanes * tgen_ceil_div(batch.rows, TGEN_SEGMENT_ROWS), 0, stream, engine, batch,
           (uint32_t *)gpu->words.bytes);
}

/* The passes that hold a one-group span of the output of the steps before `to`. */
struct pass_range {
    uint64_t first, end;

    pass_range(const tgen_program &program, int to, const tgen_span &span) {
        uint64_t bytes = pass_bytes(program.steps[to - 1]);
        first = span.global.first / bytes;
        end = tgen_ceil_div(span.global.first + tgen_span_cover(&span), bytes);
    }
};

/* Completes a job that has its steps, span, output and halo. */
static void queue_steps(tgen_gpu *gpu, general_job job, hipStream_t stream) {
    const tgen_program &program = gpu->program;
    const tgen_span &span = job.span;
    if (job.from == 0 && program.engine.kind >= TGEN_ENGINE_CK) {
        pass_range passes(program, job.to, span);
        uint64_t each = (uint64_t)element_words(program.steps[0]) * PASS;
        job.words_first = passes.first * each;
        queue_words(gpu, job.words_first, (passes.end - passes.first) * each, stream);
        job.words = (const uint32_t *)gpu->words.bytes;
    }
    size_t streams = 0;
    for (int i = job.from; i < job.to; i++) {
        uint32_t words = element_words(program.steps[i]);
        job.step_words |= tgen_min(words, 3) << 2 * i;
        job.most_words = tgen_max_u32(job.most_words, words);
        streams += words > 0;
    }
    job.program = (const tgen_program *)gpu->tables.bytes;
    job.pass_bytes = pass_bytes(program.steps[job.to - 1]);
    job.group_tiles = (uint32_t)tgen_span_group_tiles(&span, (uint64_t)job.pass_bytes * PASSES);
    uint64_t sizes = 16 | span.run | span.global.first | span.global.stride |
                     span.global.group_stride | (uintptr_t)job.out;
    job.unit = (uint32_t)(sizes & -sizes);
    launch(gpu, general_kernel, span.groups * job.group_tiles * THREADS,
           2 * VALUE_BYTES + (job.most_words + streams) * DRAW_BYTES, stream, job);
}

/* Runs the steps before the halo step, over the span and a chunk on either side of it. */
static void queue_halo(tgen_gpu *gpu, general_job *job, hipStream_t stream) {
    pass_range passes(gpu->program, job->to, job->span);
    job->halo_first = passes.first * PASS - tgen_min(passes.first * PASS, TGEN_CHUNK);
    reserve(gpu, &gpu->halo, SCRATCH_BYTES);
    job->halo = (const double *)gpu->halo.bytes;
    general_job before = {};
    before.to = job->from;
    before.span =
        tgen_span_of_bytes(job->halo_first * sizeof(double),
                           (passes.end * PASS + TGEN_CHUNK - job->halo_first) * sizeof(double));
    before.out = gpu->halo.bytes;
    queue_steps(gpu, before, stream);
}

static void queue_general(tgen_gpu *gpu, const tgen_span &span, uint8_t *out, hipStream_t stream) {
    const tgen_program &program = gpu->program;
    uint64_t scratch = program.halo ? sizeof(double) : 0; /* bytes for each element */
    if (program.engine.kind >= TGEN_ENGINE_CK)
        scratch = tgen_max(scratch, sizeof(uint32_t) * element_words(program.steps[0]));
    uint64_t tiles = scratch ? SCRATCH_BYTES / scratch / TGEN_TILE : (uint64_t)LAUNCH_TILES;
    for (uint64_t done = 0; done < tgen_span_bytes(&span) && gpu->failure == hipSuccess;) {
        general_job job = {};
        job.from = program.halo;
        job.to = program.count;
        job.span = tgen_span_piece(&span, done, tgen_program_tile_bytes(&program), tiles, 2);
        job.span.groups = scratch ? 1 : job.span.groups;
        job.out = out + done;
        if (program.halo)
            queue_halo(gpu, &job, stream);
        queue_steps(gpu, job, stream);
        done += tgen_span_bytes(&job.span);
    }
}

/* A run of bytes as its whole tiles and what lies before and after them. */
struct tiled_run {
    tgen_span head, tail;
    uint64_t first_tile, tiles;

    tiled_run(uint64_t first, uint64_t stored, uint64_t size, uint64_t tile_bytes) {
        head = tgen_span_of_bytes(first, tgen_min(size, -first % tile_bytes));
        first_tile = tgen_ceil_div(first, tile_bytes);
        tiles = (size - head.run) / tile_bytes;
        uint64_t before_tail = head.run + tiles * tile_bytes;
        tail = tgen_span_of_bytes(first + before_tail, size - before_tail);
        head.stored.first = stored;
        tail.stored.first = stored + before_tail;
    }
};

/* Makes a run's whole tiles. `out` moves on by `tile_bytes` for each, which is 0 for a digest. */
static void queue_fused(tgen_gpu *gpu, fused_kernel kernel, const tiled_run &run, uint8_t *out,
                        uint64_t tile_bytes, hipStream_t stream) {
    const tgen_program &program = gpu->program;
    fused_job job = {
        program.steps[0], program.steps[program.count - 1], program.engine, 0, 0, out, 0};
    for (uint64_t done = 0; done < run.tiles; done += job.tiles) {
        job.first_tile = run.first_tile + done;
        job.tiles = tgen_min(run.tiles - done, LAUNCH_TILES);
        job.out = out + done * tile_bytes;
        job.first_row =
            (run.head.stored.first + run.head.run) / TGEN_DIGEST_ROW_BYTES + done * TGEN_DRAWS;
        launch(gpu, kernel.run, job.tiles * kernel.tile_threads, 0, stream, job);
    }
}

static void queue_ck_uniform(tgen_gpu *gpu, const tiled_run &run, uint8_t *out,
                             hipStream_t stream) {
    fused_job job = {gpu->program.steps[0], {}, gpu->program.engine, 0, 0, out, 0};
    for (uint64_t done = 0, count = run.tiles * TGEN_TILE; done < count;) {
        tgen_lanes_batch batch =
            tgen_lanes_plan(&job.engine, run.first_tile * TGEN_TILE + done, count - done);
        job.out = out + done * sizeof(float);
        uint64_t across = batch.lanes / TGEN_STRANDS;
        uint64_t segments = tgen_ceil_div(batch.rows, TGEN_SEGMENT_ROWS);
        uint64_t each = tgen_ceil_div(segments, tgen_ceil_div(CK_THREADS, across));
        launch(gpu, ck_uniform_kernel, across * tgen_ceil_div(segments, each), 0, stream, job,
               batch, (uint32_t)each);
        done += batch.count;
    }
}

/* Whole tiles of long runs go to a fused kernel where there is one, and the rest to the general. */
static void queue_kernels(tgen_gpu *gpu, const tgen_span &span, uint8_t *out, hipStream_t stream) {
    const tgen_program &program = gpu->program;
    uint64_t tile_bytes = tgen_program_tile_bytes(&program);
    fused_kernel kernel = (program.engine.kind == TGEN_ENGINE_NATIVE ? find_native_kernel
                                                                     : find_replay_kernel)(program);
    bool long_runs =
        span.runs == 1 && (span.groups == 1 || span.run >= LONG_RUN_TILES * tile_bytes);
    if (gpu->general_only || !long_runs || !(kernel.run || is_ck_uniform(program))) {
        queue_general(gpu, span, out, stream);
        return;
    }
    for (uint64_t group = 0; group < span.groups; group++, out += span.run) {
        uint64_t first = tgen_place(&span.global, group, 0);
        tiled_run run(first, 0, span.run, tile_bytes);
        uint8_t *tiles = out + run.head.run;
        if ((uintptr_t)tiles % 16 != 0) {
            queue_general(gpu, tgen_span_of_bytes(first, span.run), out, stream);
            continue;
        }
        queue_general(gpu, run.head, out, stream);
        if (kernel.run)
            queue_fused(gpu, kernel, run, tiles, tile_bytes, stream);
        else
            queue_ck_uniform(gpu, run, tiles, stream);
        queue_general(gpu, run.tail, tiles + run.tiles * tile_bytes, stream);
    }
}

/* Queues `work`, which may use the program and scratch memory, after all earlier such work. */
template <typename Work> static void in_turn(tgen_gpu *gpu, hipStream_t stream, Work work) {
    check(gpu, hipStreamWaitEvent(stream, gpu->idle, 0));
    upload(gpu, stream);
    if (gpu->failure == hipSuccess)
        work();
    check(gpu, hipEventRecord(gpu->idle, stream));
}

static void queue_span(tgen_gpu *gpu, const tgen_span &span, uint8_t *out, hipStream_t stream) {
    in_turn(gpu, stream, [&] { queue_kernels(gpu, span, out, stream); });
}

#endif
