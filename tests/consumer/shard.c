/* shard RECIPE: writes block [100:150, 7:307] of the first array, of f32, to standard output.
 * This file is compiled both as C and as C++. */
#include <stdio.h>
#include <tgen.h>

enum { ROWS = 50, COLUMNS = 300 };

int main(int argc, char **argv) {
    static float block[ROWS][COLUMNS];
    const uint64_t start[] = {100, 7}, count[] = {ROWS, COLUMNS};
    tgen_recipe *recipe = NULL;
    tgen_context *context = NULL;
    tgen_error err;

    tgen_status status = tgen_recipe_parse(argc > 1 ? argv[1] : "", &recipe, &err);
    if (status == TGEN_OK)
        status = tgen_context_create(TGEN_CPU, 0, &context, &err);
    if (status == TGEN_OK)
        status = tgen_fill_host(context, tgen_recipe_array(recipe, 0), start, count, block,
                                sizeof block, NULL, &err);
    if (status == TGEN_OK)
        fwrite(block, sizeof block, 1, stdout);
    else
        fprintf(stderr, "%s\n", err.message);
    tgen_context_free(context);
    tgen_recipe_free(recipe);
    return (int)status;
}
