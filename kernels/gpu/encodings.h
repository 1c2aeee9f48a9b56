/* Two values at a time to the codes of a narrow float, the first in the low bits. Where a GPU has
 * an instruction that rounds as our steps do, it takes their place. No value here is NaN. */
#ifndef TGEN_KERNELS_GPU_ENCODINGS_H
#define TGEN_KERNELS_GPU_ENCODINGS_H

#include "kernels/gpu/rows.h"

enum { NARROW_LANES = 8 }; /* to a thread, so that it has at least a word to store */

#ifdef __CUDA_ARCH__
#define NVIDIA_ARCH __CUDA_ARCH__
#else
#define NVIDIA_ARCH 0
#endif

template <int Bits> struct plain_encoding {
    enum { bits = Bits };
    TGEN_DEVICE uint32_t pair(const tgen_minifloat *type, float a, float b) {
        return tgen_minifloat_encode(type, a) | tgen_minifloat_encode(type, b) << Bits;
    }
};

struct bf16_encoding {
    enum { bits = 16 };
    TGEN_DEVICE uint32_t pair(const tgen_minifloat *, float a, float b) {
#if NVIDIA_ARCH >= 800
        uint32_t codes;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(b), "f"(a));
        return codes;
#else
        return tgen_bf16_encode(a) | tgen_bf16_encode(b) << 16;
#endif
    }
};

struct f16_encoding : plain_encoding<16> {
    static bool fits(const tgen_minifloat &type) { return type.overflow_code == 0x7c00; }
#if NVIDIA_ARCH >= 800
    TGEN_DEVICE uint32_t pair(const tgen_minifloat *, float a, float b) {
        uint32_t codes;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(b), "f"(a));
        return codes;
    }
#endif
};

/* The two OCP types, saturating. */
template <uint32_t MaxCode> struct fp8_encoding : plain_encoding<8> {
    static bool fits(const tgen_minifloat &type) {
        return type.max_code == MaxCode && type.overflow_code == MaxCode;
    }
#if NVIDIA_ARCH >= 890
    TGEN_DEVICE uint32_t pair(const tgen_minifloat *, float a, float b) {
        uint16_t codes;
        if constexpr (MaxCode == 0x7e)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(b), "f"(a));
        else
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(b), "f"(a));
        return codes;
    }
#endif
};
using e4m3_encoding = fp8_encoding<0x7e>;
using e5m2_encoding = fp8_encoding<0x7b>;

/* Adding 2^22 times the binade's start rounds to the type's steps, and leaves their count in the
 * low bits. Each binade from 1 up then adds two codes. */
struct e2m1_encoding {
    enum { bits = 4 };
    TGEN_DEVICE uint32_t one(float x) {
        float magnitude = fminf(fabsf(x), 6);
        uint32_t binade = tgen_bits_f32(fmaxf(magnitude, 1)) & TGEN_INF_F32;
        uint32_t steps = tgen_bits_f32(fmaf(tgen_as_f32(binade), 0x1p22f, magnitude));
        return ((steps + (binade >> 22) + 2) & 7) | (tgen_bits_f32(x) >> 28 & 8);
    }
    TGEN_DEVICE uint32_t pair(const tgen_minifloat *, float a, float b) {
        return one(a) | one(b) << 4;
    }
};

#endif
