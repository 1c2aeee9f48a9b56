/* Compares a caller's device memory with a recipe. Equal bytes cost only their reading. */
#ifndef TGEN_KERNELS_GPU_CHECK_KERNELS_H
#define TGEN_KERNELS_GPU_CHECK_KERNELS_H

#include "base/size.h"
#include "kernels/gpu/check.h"
#include "kernels/gpu/queue.h"

enum { CHECK_TILES = 1 << 22, CHECK_THREADS = 1 << 19 };

/* What one thread has found in its current cell. */
struct findings {
    uint32_t cell = 0, bad = 0;
    double worst = 0;

    __device__ void flush(const tgen_gpu_check &job) {
        if (bad > 0)
            atomicAdd(&job.tallies[cell].bad, (unsigned long long)bad);
        unsigned long long bits = tgen_bits_f64(worst);
        if (bits > 0 && bits >= job.least_worst && bits >= job.tallies[TGEN_CHECK_CELLS].worst) {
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

using check_packet = packet<uint32_t, 4>;

TGEN_DEVICE uint32_t differences(const check_packet &a, const check_packet &b) {
    return (a.at[0] ^ b.at[0]) | (a.at[1] ^ b.at[1]) | (a.at[2] ^ b.at[2]) | (a.at[3] ^ b.at[3]);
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
            !differences(*(const check_packet *)(job.stage + at),
                         *(const check_packet *)(data + at)))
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
TGEN_DEVICE bool is_negligible(const tgen_gpu_check &job, float known, uint32_t want,
                               uint32_t got) {
    float allowed = fmaf((float)job.how.rtol, fabsf(tgen_as_f32(want)), (float)job.how.atol);
    return fabsf(tgen_as_f32(got) - tgen_as_f32(want)) * 1.001f < fminf(allowed, known);
}

TGEN_DEVICE void check_f32(const tgen_gpu_check &job, findings &found, float &known,
                           uint64_t offset, uint32_t want, uint32_t got) {
    if (want == got || is_negligible(job, known, want, got))
        return;
    tgen_comparison how = job.how;
    how.kind = TGEN_KIND_FLOAT; /* as it is already; now the compiler knows */
    how.bits = 32;
    found.enter(job, offset);
    found.add(tgen_judge(&how, want, got));
    known = fmaxf(known, (float)found.worst);
}

/* Compares whole tiles of f32 values. A thread asks for several rows' data before it makes them. */
template <typename Chain>
__global__ __launch_bounds__(CHAIN_THREADS) void check_tiles_kernel(const tgen_gpu_check job,
                                                                    uint64_t offset,
                                                                    const chain_job tiles) {
    using Grid = packet_grid<Chain>;
    uint32_t thread = thread_number<CHAIN_THREADS>(), column = thread % Grid::across;
    if (thread >= tiles.threads)
        return;
    uint64_t done = (uint64_t)(thread / Grid::across) * TGEN_DRAWS;
    uint64_t row = tiles.span.global.first / Grid::row_bytes + done;
    offset += done * Grid::row_bytes + column * Chain::packet_bytes;
    native_lanes<Chain> lanes;
    lanes.seed(tiles, row / TGEN_DRAWS * TGEN_LANES + column * Chain::lanes);
    findings found;
    float known = (float)tgen_as_f64(job.tallies[TGEN_CHECK_CELLS].worst);
#pragma unroll 1
    for (uint32_t i = 0; i < TGEN_DRAWS;
         i += UNROLLED_ROWS, offset += UNROLLED_ROWS * Grid::row_bytes) {
        check_packet got[UNROLLED_ROWS], want[UNROLLED_ROWS];
        TGEN_UNROLL
        for (uint32_t r = 0; r < UNROLLED_ROWS; r++)
            got[r] = *(const check_packet *)(job.data + offset + r * Grid::row_bytes);
        uint32_t differ = 0;
        TGEN_UNROLL
        for (uint32_t r = 0; r < UNROLLED_ROWS; r++) {
            chain_place place = {{(row + i + r) * Grid::row_elements, column * Chain::count}, 0, 0};
            want[r] = lanes.next(tiles, place);
            differ |= differences(want[r], got[r]);
        }
        if (!differ)
            continue;
        bool settled = true;
        TGEN_UNROLL
        for (uint32_t k = 0; k < 4 * UNROLLED_ROWS; k++)
            settled &= is_negligible(job, known, want[k / 4].at[k % 4], got[k / 4].at[k % 4]);
        if (settled)
            continue;
        TGEN_UNROLL
        for (uint32_t k = 0; k < 4 * UNROLLED_ROWS; k++)
            check_f32(job, found, known, offset + k / 4 * Grid::row_bytes + k % 4 * 4,
                      want[k / 4].at[k % 4], got[k / 4].at[k % 4]);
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
    using Normal = chain<4, stage::normal_f32>;
    using Uniform = chain<4, stage::uniform_f32>;
    auto kernel = Normal::fits(*program) ? check_tiles_kernel<Normal> : check_tiles_kernel<Uniform>;
    const uint64_t tile_bytes = tgen_program_tile_bytes(program);
    chain_job made = job_of(*program);
    for (uint64_t done = 0; done < tiles; done += CHECK_TILES) {
        made.span.global.first = (first_tile + done) * tile_bytes;
        made.threads = (uint32_t)tgen_min(tiles - done, CHECK_TILES) * packet_grid<Normal>::across;
        launch<CHAIN_THREADS>(gpu, kernel, made.threads, 0, (hipStream_t)job->stream, *job,
                              offset + done * tile_bytes, made);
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
