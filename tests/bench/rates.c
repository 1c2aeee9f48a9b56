/* rates DEVICE THREADS time|digest RECIPE...
 *
 * Prints a line of JSON for the last tensor of each recipe: its digest, the seconds that took and,
 * with `time`, the seconds to fill it in the device's memory. DEVICE is gpu, cpu or an instruction
 * set. The scripts beside this file call it. */
#include "library/context.h"
#include "recipe/recipe.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIGEST_RUNS = 5 };

static void require(tgen_status status, const tgen_error *err) {
    if (status == TGEN_OK)
        return;
    fprintf(stderr, "rates: %s\n", err->message);
    exit((int)status);
}

static void measure(tgen_context *context, const tgen_tensor *tensor, bool timed) {
    tgen_error err;
    double fill_seconds = 0, digest_seconds = 0;
    uint64_t sum = 0, bytes = 0;
    for (const tgen_array *a = tensor->arrays; a < tensor->arrays + tensor->array_count; a++) {
        double rate = INFINITY, best = INFINITY;
        if (timed)
            require(tgen_context_probe(context, TGEN_PROBE_FILL, a, a->bytes, &rate, &err), &err);
        uint64_t digest = 0;
        for (int run = 0; run < (timed ? DIGEST_RUNS : 1); run++) {
            double start = omp_get_wtime();
            require(tgen_fill_host(context, a, NULL, NULL, NULL, 0, &digest, &err), &err);
            best = fmin(best, omp_get_wtime() - start);
        }
        fill_seconds += (double)a->bytes / rate;
        digest_seconds += best;
        bytes += a->bytes;
        sum += tgen_digest_named(a->name, digest);
    }
    printf("{\"device\": \"%s\", \"bytes\": %" PRIu64 ", \"digest\": \"%016" PRIx64
           "\", \"digest_seconds\": %g, \"fill_seconds\": %g}\n",
           tgen_context_device(context), bytes, sum, digest_seconds, fill_seconds);
}

int main(int argc, char **argv) {
    if (argc < 5) {
        fprintf(stderr, "usage: rates DEVICE THREADS time|digest RECIPE...\n");
        return TGEN_BAD_REQUEST;
    }
    tgen_error err;
    tgen_context *context;
    bool gpu = strcmp(argv[1], "gpu") == 0;
    require(tgen_context_create(gpu ? 0 : TGEN_CPU, (int)strtol(argv[2], NULL, 10), &context, &err),
            &err);
    if (!gpu && strcmp(argv[1], "cpu") != 0)
        require(tgen_context_set_isa(context, argv[1], &err), &err);
    for (int i = 4; i < argc; i++) {
        tgen_recipe *recipe;
        require(tgen_recipe_parse(argv[i], &recipe, &err), &err);
        measure(context, &recipe->tensors[recipe->tensor_count - 1], strcmp(argv[3], "time") == 0);
        tgen_recipe_free(recipe);
    }
    tgen_context_free(context);
    return 0;
}
