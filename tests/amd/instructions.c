/* instructions SETTINGS...
 *
 * For each tensor, such as "dtype: f16, dist: normal", prints the vector instructions that a lane
 * runs for one element of its first array, seeding and stores' addresses included. */
#include "stand_in.h"
#include "tgen.h"

#include <stdbool.h>
#include <stdio.h>

enum { ELEMENTS = 1 << 24 }; /* enough that each thread makes a whole tile's draws */

int main(int count, char **arguments) {
    tgen_error err = {"there is no memory"};
    tgen_context *gpu = NULL;
    void *out = NULL;
    size_t size = (size_t)ELEMENTS * sizeof(double);
    bool ok = hipMalloc(&out, size) == 0 && tgen_context_create(0, 1, &gpu, &err) == TGEN_OK;
    for (int i = 1; i < count && ok; i++) {
        char text[1024];
        tgen_recipe *recipe = NULL;
        snprintf(text, sizeof text, "{dims: [%d], %s}", ELEMENTS, arguments[i]);
        ok = tgen_recipe_parse(text, &recipe, &err) == TGEN_OK;
        const tgen_array *array = ok ? tgen_recipe_array(recipe, 0) : NULL;
        ok = ok &&
             tgen_fill_host(gpu, array, NULL, NULL, NULL, 0, NULL, &err) == TGEN_OK; /* guard */
        size_t before = stand_in_lane_instructions();
        ok = ok && tgen_fill_device(gpu, array, NULL, NULL, out, size, NULL, &err) == TGEN_OK;
        if (ok)
            printf("%5.1f  %s\n", (double)(stand_in_lane_instructions() - before) / ELEMENTS,
                   arguments[i]);
        tgen_recipe_free(recipe);
    }
    if (!ok)
        fprintf(stderr, "instructions: %s\n", err.message);
    tgen_context_free(gpu);
    hipFree(out);
    return !ok;
}
