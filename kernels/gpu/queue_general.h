/* Queues the general kernel, and those that prepare its input. */
#ifndef TGEN_KERNELS_GPU_QUEUE_GENERAL_H
#define TGEN_KERNELS_GPU_QUEUE_GENERAL_H

#include "base/size.h"
#include "kernels/gpu/general.h"
#include "kernels/gpu/replay.h"
#include "kernels/gpu/state.h"

enum {
    LAUNCH_TILES = 1 << 22,  /* keeps a launch's threads countable in 32 bits */
    SCRATCH_BYTES = 64 << 20 /* for a lanes engine's words, and again for a halo step's input */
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
           engine.kind == TGEN_ENGINE_CK       ? words_kernel<TGEN_ENGINE_CK>
           : engine.kind == TGEN_ENGINE_XORWOW ? words_kernel<TGEN_ENGINE_XORWOW>
                                               : words_kernel<TGEN_ENGINE_MRG>,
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

#endif
