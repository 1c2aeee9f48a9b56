/* Times a device: its fill, its memset, and its copy to the host. */
#include "base/size.h"
#include "library/device.h"

#include <omp.h>
#include <stdlib.h>

enum { PROBE_RUNS = 7 };

static void set_in_parallel(uint8_t *buffer, uint64_t size, int value, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int i = 0; i < threads; i++) {
        uint64_t first = tgen_share_start(size, threads, i);
        memset(buffer + first, value, tgen_share_start(size, threads, i + 1) - first);
    }
}

static tgen_status time_cpu(tgen_context *context, tgen_probe probe, const tgen_span *span,
                            double *seconds, tgen_error *err) {
    if (probe == TGEN_PROBE_COPY)
        return tgen_refuse(err, "only a GPU's data is copied to the host");
    uint8_t *buffer = tgen_context_alloc(context, span->run);
    tgen_status status = buffer ? TGEN_OK : tgen_no_memory(err);
    for (int i = 0; i < PROBE_RUNS && status == TGEN_OK; i++) {
        double start = omp_get_wtime();
        if (probe == TGEN_PROBE_FILL)
            status = tgen_context_run(context, span, buffer, NULL, err);
        else
            set_in_parallel(buffer, span->run, i + 1, tgen_cpu_threads(context->cpu));
        seconds[i] = omp_get_wtime() - start;
    }
    tgen_context_release(context, buffer);
    return status;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

tgen_status tgen_context_probe(tgen_context *context, tgen_probe probe, const tgen_array *array,
                               size_t size, double *rate, tgen_error *err) {
    bool fills = probe == TGEN_PROBE_FILL;
    tgen_span span = tgen_span_of_bytes(0, fills ? tgen_min(size, array->bytes) : size);
    if (span.run == 0)
        return tgen_refuse(err, "there is nothing to time in 0 bytes");
    double seconds[PROBE_RUNS];
    tgen_status status = fills ? tgen_context_load(context, array, TGEN_GOAL_STORED, err) : TGEN_OK;
    if (status == TGEN_OK)
        status = context->gpu ? tgen_gpu_probe(context->gpu, probe, &span, PROBE_RUNS, seconds, err)
                              : time_cpu(context, probe, &span, seconds, err);
    if (status != TGEN_OK)
        return status;
    qsort(seconds, PROBE_RUNS, sizeof *seconds, compare_doubles);
    *rate = (double)span.run / seconds[PROBE_RUNS / 2];
    return TGEN_OK;
}
