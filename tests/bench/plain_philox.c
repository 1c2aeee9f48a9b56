/* plain_philox WORDS: prints the median seconds that Random123's scalar loop takes to fill them. */
#include <Random123/philox.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RUNS = 7 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    size_t quads = argc == 2 ? strtoull(argv[1], NULL, 10) / 4 : 0;
    philox4x32_ctr_t *out = quads ? malloc(quads * sizeof *out) : NULL;
    if (!out) {
        fprintf(stderr, "usage: plain_philox WORDS\n");
        return 2;
    }
    double seconds[RUNS];
    for (uint32_t run = 0; run < RUNS; run++) {
        double start = now();
        philox4x32_key_t key = {{run, 0}};
        for (size_t i = 0; i < quads; i++) {
            philox4x32_ctr_t counter = {{(uint32_t)i, (uint32_t)(i >> 32), 0, 0}};
            out[i] = philox4x32(counter, key);
        }
        __asm__ volatile("" : : "r"(out) : "memory"); /* the stores count */
        seconds[run] = now() - start;
    }
    qsort(seconds, RUNS, sizeof *seconds, compare);
    printf("%g\n", seconds[RUNS / 2]);
    free(out);
    return 0;
}
