#include "kernels/draw.h"

#include "kernels/steps/random.h"

/* A pair of normals takes the same draw of four neighbouring lanes. Each lane keeps its place, so
 * a long run costs what it makes and a single draw only its own four lanes. */
void tgen_draw_normals(uint64_t seed, const char *key, uint64_t first, size_t count, double *out) {
    struct {
        tgen_quad state, draws;
        uint64_t next; /* the first draw after `draws`, counted from tile 0 */
    } lanes[TGEN_LANES];
    for (size_t i = 0; i < TGEN_LANES; i++)
        lanes[i].next = 0;
    uint64_t stream_key = tgen_stream_key(seed, key);
    double pair[2];
    for (uint64_t at = first; at < first + count; at++) {
        if (at == first || at % 2 == 0) {
            uint64_t word = at / 2 * 4, draw = word / TGEN_LANES, tile = word / TGEN_TILE;
            uint32_t words[4];
            for (size_t i = 0, lane = word % TGEN_LANES; i < 4; i++, lane++) {
                if (lanes[lane].next <= tile * TGEN_DRAWS) {
                    lanes[lane].state = tgen_philox(stream_key, tile * TGEN_LANES + lane,
                                                    tgen_stream_counter(TGEN_STREAM_VALUES, 0));
                    lanes[lane].next = tile * TGEN_DRAWS;
                }
                for (; lanes[lane].next <= draw; lanes[lane].next += 4)
                    lanes[lane].draws = tgen_lane_draw(&lanes[lane].state);
                words[i] = lanes[lane].draws.w[draw % 4];
            }
            tgen_normal_pair_f64(words, 0x1.6a09e667f3bcdp+0, 0, pair);
        }
        out[at - first] = pair[at % 2];
    }
}
