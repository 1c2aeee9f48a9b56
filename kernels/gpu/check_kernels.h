/* Compares a caller's device memory with a recipe. Equal bytes cost only their reading. */
#ifndef TGEN_KERNELS_GPU_CHECK_KERNELS_H
#define TGEN_KERNELS_GPU_CHECK_KERNELS_H

#include "base/size.h"
#include "kernels/gpu/check.h"
#include "kernels/gpu/state.h"
#include "kernels/steps/random.h"

enum { CHECK_TILES = 1 << 22, CHECK_THREADS = 1 << 19, TILE_CHECKERS = TGEN_LANES / 4 };

/* What one thread has found in its current cell. */
struct findings {
    uint32_t cell = 0, bad = 0;
    double worst = 0;

    __device__ void flush(const tgen_gpu_check &job) {
        if (bad > 0)
            atomicAdd(&job.tallies[cell].bad, (unsigned long long)bad);
        unsigned long long bits = tgen_bits_f64(worst);
        if (bits > 0 && bits >= job.tallies[TGEN_CHECK_CELLS].worst) {
            atomicMax(&job.tallies[cell].worst, bits);
            atomicMax(&job.tallies[TGEN_CHECK_CELLS].worst, bits);
        }
        bad = 0;
        worst = 0;
    }

    __device__ void enter(const tgen_gpu_check &job, uint64_t offset) {
        if (offset >> job.cell_shift != cell)
            flush(job);
        cell = (uint32_t)(offset >> job.cell_shift);
    }

    __device__ void add(tgen_verdict verdict) {
        bad += verdict.bad;
        worst = verdict.error > worst ? verdict.error : worst;
    }
};

TGEN_DEVICE uint32_t differences(const uint4 &a, const uint4 &b) {
    return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
}

static __global__ __launch_bounds__(THREADS) void check_stage_kernel(const tgen_gpu_check job,
                                                                     uint64_t offset,
                                                                     uint32_t size) {
    const uint8_t *data = job.data + offset;
    bool aligned = ((uintptr_t)data | (uintptr_t)job.stage) % 16 == 0;
    findings found;
    for (uint32_t at = 16 * (blockIdx.x * THREADS + threadIdx.x); at < size;
         at += 16 * gridDim.x * THREADS) {
        uint32_t bytes = tgen_min_u32(size - at, 16);
        if (aligned && bytes == 16 &&
            !differences(*(const uint4 *)(job.stage + at), *(const uint4 *)(data + at)))
            continue;
#pragma unroll 1
        for (uint32_t i = 0; i * job.how.bits < 8 * bytes; i++) {
            uint64_t want = tgen_code_at(&job.how, job.stage + at, i);
            uint64_t got = tgen_code_at(&job.how, data + at, i);
            if (want != got) {
                found.enter(job, offset + at + i * job.how.bits / 8);
                found.add(tgen_judge(&job.how, want, got));
            }
        }
    }
    found.flush(job);
}

/* Most errors are well within the tolerance and below one that is known, which f32 can tell. */
TGEN_DEVICE void check_f32(const tgen_gpu_check &job, findings &found, float &known,
                           uint64_t offset, uint32_t want, uint32_t got) {
    float error = fabsf(tgen_as_f32(got) - tgen_as_f32(want)) * 1.001f;
    float allowed = fmaf((float)job.how.rtol, fabsf(tgen_as_f32(want)), (float)job.how.atol);
    if (want == got || (error < allowed && error < known))
        return;
    tgen_comparison how = job.how;
    how.kind = TGEN_KIND_FLOAT; /* as it is already; now the compiler knows */
    how.bits = 32;
    found.enter(job, offset);
    found.add(tgen_judge(&how, want, got));
    known = fmaxf(known, (float)found.worst);
}

template <bool Normal> TGEN_DEVICE uint4 four_values(const tgen_step *step, const uint32_t *words) {
    float values[4];
    TGEN_UNROLL
    for (int k = 0; k < 4; k += Normal ? 2 : 1)
        if constexpr (Normal)
            tgen_step_normal_f32(step, tgen_at{}, words + k, nullptr, values + k);
        else
            tgen_step_uniform_f32(step, tgen_at{}, words + k, nullptr, values + k);
    return make_uint4(tgen_bits_f32(values[0]), tgen_bits_f32(values[1]), tgen_bits_f32(values[2]),
                      tgen_bits_f32(values[3]));
}

/* A thread takes four neighbouring lanes. It asks for four draws' data before it makes them. */
template <bool Normal, uint32_t Version>
__global__ __launch_bounds__(THREADS) void check_tiles_kernel(const tgen_gpu_check job,
                                                              uint64_t offset, const tgen_step step,
                                                              uint64_t first_tile, uint32_t tiles) {
    uint32_t thread = blockIdx.x * THREADS + threadIdx.x;
    if (thread / TILE_CHECKERS >= tiles)
        return;
    offset += 16 * ((uint64_t)(thread / TILE_CHECKERS) * TGEN_TILE / 4 + thread % TILE_CHECKERS);
    tgen_quad states[4];
    TGEN_UNROLL
    for (int k = 0; k < 4; k++)
        states[k] = tgen_philox(step.key, first_tile * TGEN_LANES + 4 * (uint64_t)thread + k,
                                tgen_stream_counter(TGEN_STREAM_VALUES, 0));
    findings found;
    float known = (float)tgen_as_f64(job.tallies[TGEN_CHECK_CELLS].worst);
#pragma unroll 1
    for (uint32_t draw = 0; draw < TGEN_DRAWS; draw += 4, offset += 16 * TGEN_LANES) {
        uint4 got[4], want[4];
        tgen_quad draws[4];
        TGEN_UNROLL
        for (int k = 0; k < 4; k++) {
            got[k] = ((const uint4 *)(job.data + offset))[k * TILE_CHECKERS];
            draws[k] = tgen_stream_draw(&states[k], Version);
        }
        uint32_t differ = 0;
        TGEN_UNROLL
        for (int i = 0; i < 4; i++) {
            const uint32_t words[] = {draws[0].w[i], draws[1].w[i], draws[2].w[i], draws[3].w[i]};
            want[i] = four_values<Normal>(&step, words);
            differ |= differences(want[i], got[i]);
        }
        if (!differ)
            continue;
        TGEN_UNROLL
        for (int i = 0; i < 4; i++) {
            uint64_t at = offset + 4 * TGEN_LANES * i;
            check_f32(job, found, known, at, want[i].x, got[i].x);
            check_f32(job, found, known, at + 4, want[i].y, got[i].y);
            check_f32(job, found, known, at + 8, want[i].z, got[i].z);
            check_f32(job, found, known, at + 12, want[i].w, got[i].w);
        }
    }
    found.flush(job);
}

tgen_status tgen_gpu_check_start(tgen_gpu *gpu, tgen_gpu_check *job, size_t stage_bytes,
                                 tgen_error *err) {
    gpu_call call(gpu);
    size_t tally_bytes = (TGEN_CHECK_CELLS + 16) * sizeof(tgen_tally);
    if (reserve(gpu, &gpu->checking, tally_bytes + stage_bytes)) {
        job->tallies = (tgen_tally *)gpu->checking.bytes;
        job->stage = gpu->checking.bytes + tally_bytes;
        check(gpu, hipMemsetAsync(job->tallies, 0, tally_bytes, (hipStream_t)job->stream));
    }
    return call.status(err);
}

tgen_status tgen_gpu_check_stage(tgen_gpu *gpu, const tgen_gpu_check *job, uint64_t offset,
                                 uint64_t size, tgen_error *err) {
    gpu_call call(gpu);
    launch(gpu, check_stage_kernel, tgen_min(tgen_ceil_div(size, 16), CHECK_THREADS), 0,
           (hipStream_t)job->stream, *job, offset, (uint32_t)size);
    return call.status(err);
}

tgen_status tgen_gpu_check_tiles(tgen_gpu *gpu, const tgen_gpu_check *job, uint64_t offset,
                                 const tgen_program *program, uint64_t first_tile, uint64_t tiles,
                                 tgen_error *err) {
    gpu_call call(gpu);
    const tgen_step *step = program->steps;
    bool normal = step->op == TGEN_OP_normal_f32;
    auto kernel = normal ? check_tiles_kernel<true, 1> : check_tiles_kernel<false, 1>;
    if (program->engine.version == 2)
        kernel = normal ? check_tiles_kernel<true, 2> : check_tiles_kernel<false, 2>;
    for (uint64_t done = 0; done < tiles; done += CHECK_TILES) {
        uint64_t count = tgen_min(tiles - done, CHECK_TILES);
        launch(gpu, kernel, count * TILE_CHECKERS, 0, (hipStream_t)job->stream, *job,
               offset + done * TGEN_TILE * sizeof(float), *step, first_tile + done,
               (uint32_t)count);
    }
    return call.status(err);
}

tgen_status tgen_gpu_read(tgen_gpu *gpu, void *out, const void *data, size_t size, void *stream,
                          tgen_error *err) {
    gpu_call call(gpu);
    check(gpu, hipMemcpyAsync(out, data, size, hipMemcpyDeviceToHost, (hipStream_t)stream));
    finish(gpu, (hipStream_t)stream);
    return call.status(err);
}

#endif
