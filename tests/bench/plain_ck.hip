/* The peer of our CK replay: its recurrence in a plain 256 x 256 launch. gpu.py compiles this. */
#include "kernels/gpu/runtime.h"

#include <stdint.h>

static __global__ void fill(float *out, uint64_t count, float min, float max) {
    uint32_t threads = gridDim.x * blockDim.x, g = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t a = 8912741 * g + 2313212, b = 5013829 * (threads - g) + 6012697;
    uint32_t c = 3412309 * g + 2912479, d = 1001447 * (threads - g) + 9912307;
    auto next = [&] {
        uint32_t t = d ^ d << 11;
        d = c, c = b, b = a;
        return a = t ^ t >> 8 ^ a ^ a >> 19;
    };
    for (int dropped = 0; dropped < 20; dropped++)
        next();
    for (uint64_t i = g; i < count; i += threads)
        out[i] = fmaf((float)next() * 0x1p-32f, max - min, min);
}

extern "C" void plain_ck(float *out, uint64_t count) { fill<<<256, 256>>>(out, count, 0, 1); }
