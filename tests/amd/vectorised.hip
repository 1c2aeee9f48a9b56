/* A small kernel that clang 19's SLP vectoriser gets wrong: a tile of normals, four lanes to a
 * thread. Prints how many of its values differ from the CPU's. */
#include "kernels/steps/random.h"

#include <stdio.h>

enum { EACH = 4, THREADS = TGEN_LANES / EACH };

struct alignas(16) values {
    float at[EACH];
};

TGEN_INLINE void draw(const tgen_step &step, uint64_t tile, uint64_t thread, values *out) {
    tgen_quad states[EACH];
    TGEN_UNROLL
    for (int k = 0; k < EACH; k++)
        states[k] = tgen_philox(step.key, tile * TGEN_LANES + EACH * thread + k, 0);
#pragma unroll 2
    for (uint32_t row = 0; row < TGEN_DRAWS; row += 4) {
        tgen_quad draws[EACH];
        TGEN_UNROLL
        for (int k = 0; k < EACH; k++)
            draws[k] = tgen_stream_draw(&states[k], 1);
        TGEN_UNROLL
        for (int i = 0; i < 4; i++) {
            const uint32_t words[] = {draws[0].w[i], draws[1].w[i], draws[2].w[i], draws[3].w[i]};
            values made;
            tgen_step_normal_f32(&step, {}, words, nullptr, made.at);
            tgen_step_normal_f32(&step, {}, words + 2, nullptr, made.at + 2);
            out[(row + i) * THREADS + thread] = made;
        }
    }
}

__global__ __launch_bounds__(THREADS) void kernel(tgen_step step, uint64_t tile, values *out) {
    draw(step, tile, threadIdx.x, out);
}

int main() {
    static values expected[TGEN_TILE / EACH], *made;
    tgen_step step = {};
    step.key = TGEN_GOLDEN;
    step.f32.scale = 1;
    if (hipMalloc(&made, sizeof expected) != hipSuccess)
        return 1;
    kernel<<<1, THREADS>>>(step, 0, made);
    for (uint32_t thread = 0; thread < THREADS; thread++)
        draw(step, 0, thread, expected);
    int wrong = 0;
    for (int i = 0; i < TGEN_TILE; i++)
        wrong += made[i / EACH].at[i % EACH] != expected[i / EACH].at[i % EACH];
    printf("%d\n", wrong);
}
