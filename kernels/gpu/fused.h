/* Kernels for the commonest programs, which keep every value in registers. They make whole tiles,
 * into memory that is aligned to 16 bytes, from the same steps as the general kernel. */
#ifndef TGEN_KERNELS_GPU_FUSED_H
#define TGEN_KERNELS_GPU_FUSED_H

#include "kernels/gpu/digest.h"
#include "kernels/gpu/encodings.h"

struct fused_job {
    tgen_step first, last; /* a block format's two steps have the same settings */
    tgen_engine engine;
    uint64_t first_tile, tiles;
    void *out;          /* the first tile's bytes, or the digest to add to */
    uint64_t first_row; /* of the digest */
};

struct fused_kernel {
    void (*run)(fused_job);
    uint32_t tile_threads;
};

/* Hands `use` each draw of a thread's neighbouring lanes, as values, with the draw's number. */
template <tgen_op Source, int Lanes, typename Use>
TGEN_DEVICE void for_each_draw(const fused_job &job, uint64_t lane, Use use) {
    tgen_quad states[Lanes];
    TGEN_UNROLL
    for (int k = 0; k < Lanes; k++)
        states[k] = tgen_philox(job.first.key, job.first_tile * TGEN_LANES + lane + k,
                                tgen_stream_counter(TGEN_STREAM_VALUES, 0));
#pragma unroll 2 /* which gives the scheduler enough to keep both arithmetic pipes busy */
    for (uint32_t draw = 0; draw < TGEN_DRAWS; draw += 4) {
        tgen_quad draws[Lanes];
        TGEN_UNROLL
        for (int k = 0; k < Lanes; k++)
            draws[k] = tgen_lane_draw(&states[k]);
        TGEN_UNROLL
        for (int i = 0; i < 4; i++) {
            uint32_t words[Lanes];
            TGEN_UNROLL
            for (int k = 0; k < Lanes; k++)
                words[k] = draws[k].w[i];
            typename row<Source>::Out values[Lanes];
            from_words<Source, Lanes>(&job.first, words, values);
            use(draw + i, values);
        }
    }
}

/* The element, counted from the first tile's start, that a lane's first draw makes. */
TGEN_DEVICE uint64_t first_element(uint64_t lane) {
    return lane / TGEN_LANES * TGEN_TILE + lane % TGEN_LANES;
}

template <tgen_op Source>
__global__ __launch_bounds__(THREADS) void wide_kernel(const fused_job job) {
    using Values = packet<typename row<Source>::Out, 4>;
    uint64_t lane = 4 * thread_number();
    if (lane >= job.tiles * TGEN_LANES)
        return;
    Values *out = (Values *)job.out + first_element(lane) / 4;
    for_each_draw<Source, 4>(job, lane, [&](uint32_t draw, const auto *values) {
        out[draw * (TGEN_LANES / 4)] = Values{{values[0], values[1], values[2], values[3]}};
    });
}

/* The digest of what wide_kernel would store. One draw of a tile's lanes is one of its rows. */
template <tgen_op Source>
__global__ __launch_bounds__(THREADS) void wide_digest_kernel(const fused_job job) {
    uint64_t lane = 4 * thread_number(), sum = 0;
    if (lane >= job.tiles * TGEN_LANES)
        return;
    uint64_t first_row = job.first_row + lane / TGEN_LANES * TGEN_DRAWS;
    column_keys keys(lane % TGEN_LANES);
    for_each_draw<Source, 4>(job, lane, [&](uint32_t draw, const auto *values) {
        uint32_t words[4];
        TGEN_COPY(words, values, sizeof words);
        sum += keys.digest(words, first_row + draw);
    });
    add_to_digest((uint64_t *)job.out, sum);
}

/* The scale of the block that this thread's values share with its neighbours'. */
template <int Block>
TGEN_DEVICE tgen_scale shared_scale(const tgen_step *step, const float *values) {
    float largest = 0;
    TGEN_UNROLL
    for (int k = 0; k < NARROW_LANES; k++)
        largest = fmaxf(largest, fabsf(values[k]));
    TGEN_UNROLL
    for (int distance = 1; distance < Block / NARROW_LANES; distance *= 2)
        largest = fmaxf(largest, TGEN_SHUFFLE_XOR(largest, distance));
    return tgen_block_scale(step, tgen_bits_f32(largest), Block);
}

/* The codes of a narrow float, or with a `Block` size, of a block format's elements. */
template <tgen_op Source, typename Encoding, int Block>
__global__ __launch_bounds__(THREADS) void narrow_kernel(const fused_job job) {
    using Codes = packet<uint32_t, Encoding::bits * NARROW_LANES / 32>;
    uint64_t lane = NARROW_LANES * thread_number();
    if (lane >= job.tiles * TGEN_LANES)
        return;
    Codes *out = (Codes *)job.out + first_element(lane) / NARROW_LANES;
    for_each_draw<Source, NARROW_LANES>(job, lane, [&](uint32_t draw, float *values) {
        if constexpr (Block > 0) {
            float divide = shared_scale<Block>(&job.last, values).divide;
            TGEN_UNROLL
            for (int k = 0; k < NARROW_LANES; k++)
                values[k] *= divide;
        }
        Codes codes = {};
        TGEN_UNROLL
        for (int k = 0; k < NARROW_LANES; k += 2)
            codes.at[k * Encoding::bits / 32] |=
                Encoding::pair(&job.last.format.type, values[k], values[k + 1])
                << (k * Encoding::bits % 32);
        out[draw * (TGEN_LANES / NARROW_LANES)] = codes;
    });
}

template <tgen_op Source, int Block>
__global__ __launch_bounds__(THREADS) void scales_kernel(const fused_job job) {
    uint64_t lane = NARROW_LANES * thread_number();
    if (lane >= job.tiles * TGEN_LANES)
        return;
    uint8_t *out = (uint8_t *)job.out + first_element(lane) / Block;
    for_each_draw<Source, NARROW_LANES>(job, lane, [&](uint32_t draw, const float *values) {
        uint32_t code = shared_scale<Block>(&job.last, values).code;
        if (lane % Block == 0)
            out[draw * (TGEN_LANES / Block)] = (uint8_t)code;
    });
}

/* A RoPE table in f32. A block makes a tile. */
static __global__ __launch_bounds__(THREADS) void rope_kernel(const fused_job job) {
    float *out = (float *)job.out + (uint64_t)blockIdx.x * TGEN_TILE;
    uint64_t base = (job.first_tile + blockIdx.x) * TGEN_TILE;
#pragma unroll 1
    for (uint32_t chunk = 0; chunk < TGEN_TILE; chunk += TGEN_CHUNK) {
        TGEN_UNROLL
        for (uint32_t k = 0; k < TGEN_CHUNK; k += THREADS) {
            tgen_at at = {base + chunk, k + threadIdx.x};
            double value;
            tgen_step_rope(&job.first, at, nullptr, nullptr, &value);
            tgen_step_narrow(&job.last, at, nullptr, &value, out + chunk + at.i);
        }
    }
}

template <tgen_op Source, typename Encoding, int Block> static fused_kernel narrow() {
    return {narrow_kernel<Source, Encoding, Block>, TGEN_LANES / NARROW_LANES};
}

template <tgen_op Source, int Block> static fused_kernel bytes(const tgen_minifloat &type) {
    return e4m3_encoding::fits(type)   ? narrow<Source, e4m3_encoding, Block>()
           : e5m2_encoding::fits(type) ? narrow<Source, e5m2_encoding, Block>()
                                       : narrow<Source, plain_encoding<8>, Block>();
}

template <tgen_op Source> static fused_kernel find_encoder(const tgen_program &program) {
    const tgen_step &last = program.steps[program.count - 1];
    tgen_op middle = program.count == 3 ? program.steps[1].op : TGEN_OP_COUNT;
    bool plain = program.count == 2, mx = middle == TGEN_OP_mx_divide;
    if (program.count == 1)
        return {wide_kernel<Source>, TGEN_LANES / 4};
    if (plain && last.op == TGEN_OP_encode_bf16)
        return narrow<Source, bf16_encoding, 0>();
    if (plain && last.op == TGEN_OP_encode_16 && f16_encoding::fits(last.format.type))
        return narrow<Source, f16_encoding, 0>();
    if (last.op == TGEN_OP_encode_8 && (plain || mx))
        return (mx ? bytes<Source, TGEN_MX_BLOCK> : bytes<Source, 0>)(last.format.type);
    if (last.op == TGEN_OP_encode_4 && (plain || mx))
        return (mx ? narrow<Source, e2m1_encoding, TGEN_MX_BLOCK>
                   : narrow<Source, e2m1_encoding, 0>)();
    if (last.op == TGEN_OP_encode_4 && middle == TGEN_OP_nv_divide)
        return narrow<Source, e2m1_encoding, TGEN_NV_BLOCK>();
    if (plain && last.op == TGEN_OP_mx_scale)
        return {scales_kernel<Source, TGEN_MX_BLOCK>, TGEN_LANES / NARROW_LANES};
    if (plain && last.op == TGEN_OP_nv_scale)
        return {scales_kernel<Source, TGEN_NV_BLOCK>, TGEN_LANES / NARROW_LANES};
    return {};
}

/* The kernel for a program of the native stream; its `run` is null where there is none. */
static fused_kernel find_native_kernel(const tgen_program &program) {
    if (program.engine.version == 2)
        return {};
    switch (program.steps[0].op) {
    case TGEN_OP_uniform_f32: return find_encoder<TGEN_OP_uniform_f32>(program);
    case TGEN_OP_normal_f32: return find_encoder<TGEN_OP_normal_f32>(program);
    case TGEN_OP_words:
        return {program.count == 1 ? wide_kernel<TGEN_OP_words> : nullptr, TGEN_LANES / 4};
    case TGEN_OP_rope:
        return {program.count == 2 && program.steps[1].op == TGEN_OP_narrow ? rope_kernel : nullptr,
                THREADS};
    default: return {};
    }
}

static fused_kernel find_digest_kernel(const tgen_program &program) {
    if (program.count != 1 || program.engine.kind != TGEN_ENGINE_NATIVE ||
        program.engine.version == 2)
        return {};
    switch (program.steps[0].op) {
    case TGEN_OP_uniform_f32: return {wide_digest_kernel<TGEN_OP_uniform_f32>, TGEN_LANES / 4};
    case TGEN_OP_normal_f32: return {wide_digest_kernel<TGEN_OP_normal_f32>, TGEN_LANES / 4};
    case TGEN_OP_words: return {wide_digest_kernel<TGEN_OP_words>, TGEN_LANES / 4};
    default: return {};
    }
}

#endif
