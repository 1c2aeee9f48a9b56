/* The advice of `tgen-mpi bench`, also for the GPUs that the tests do not have. */
#include "commands/bench.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static const tgen_speed near_limit = {9, 10}, far_from_limit = {6, 10}, crawling = {1, 1};

static void expect_advice(const tgen_benchmark *bench, tgen_stage stage, tgen_speed slowest,
                          bool on_gpu, const char *words) {
    const char *advice = tgen_bench_advice(bench, stage, slowest, near_limit, on_gpu);
    if (!strstr(advice, words))
        fail_msg("'%s' lacks '%s'", advice, words);
}

static void test_device(void **state) {
    (void)state;
    tgen_run run = {.cores = 8, .threads = 7};
    tgen_benchmark bench = {.run = &run};
    expect_advice(&bench, TGEN_STAGE_GENERATE, near_limit, false, "--device gpu");
    run.threads = 2;
    expect_advice(&bench, TGEN_STAGE_GENERATE, near_limit, false, "--threads");
    expect_advice(&bench, TGEN_STAGE_GENERATE, near_limit, true, "more GPUs");
    expect_advice(&bench, TGEN_STAGE_COPY, near_limit, true, "link");
    expect_advice(&bench, TGEN_STAGE_COPY, far_from_limit, true, "--slab");
    expect_advice(&bench, TGEN_STAGE_COPY, crawling, true, "--exclude");
}

static void test_writing(void **state) {
    (void)state;
    tgen_benchmark bench = {.work.plan.grid = {2, {4, 1}}};
    expect_advice(&bench, TGEN_STAGE_WRITE, far_from_limit, false, "--slab");
    bench.route.two_phase = true;
    expect_advice(&bench, TGEN_STAGE_WRITE, far_from_limit, false, "--aggregate off");
    bench.output.storage.chunk_ndim = 2;
    expect_advice(&bench, TGEN_STAGE_WRITE, far_from_limit, false, "--chunks");
    bench.work.plan.grid = (tgen_extents){2, {1, 4}};
    expect_advice(&bench, TGEN_STAGE_WRITE, far_from_limit, false, "--grid");
    bench.output.storage.deflate = 1;
    expect_advice(&bench, TGEN_STAGE_WRITE, far_from_limit, false, "--deflate");
    expect_advice(&bench, TGEN_STAGE_WRITE, near_limit, false, "file system is the limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_device),
                                       cmocka_unit_test(test_writing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
