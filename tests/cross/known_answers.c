/* The known answers from libtgen's own code alone, for machines that are only emulated. */
#include "compile/compile.h"
#include "library/context.h"
#include "recipe/recipe.h"

#include <inttypes.h>
#include <stdio.h>

static tgen_status settle_scales(tgen_context *context, tgen_recipe *recipe, tgen_error *err) {
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < recipe->tensor_count && status == TGEN_OK; i++) {
        tgen_tensor *tensor = &recipe->tensors[i];
        float largest;
        if (!tensor->scale_pending)
            continue;
        status = tgen_context_largest(context, tensor, 0, 1, &largest, err);
        if (status == TGEN_OK)
            status = tgen_tensor_settle_scale(tensor, largest, err);
    }
    return status;
}

static tgen_status check(tgen_context *context, const tgen_known_answer *answer, tgen_error *err) {
    tgen_recipe *recipe = NULL;
    tgen_status status = tgen_recipe_parse(answer->recipe, &recipe, err);
    if (status == TGEN_OK)
        status = settle_scales(context, recipe, err);
    uint64_t sum = 0;
    for (size_t i = 0; status == TGEN_OK && i < recipe->array_count; i++) {
        uint64_t digest = 0;
        status = tgen_fill_host(context, recipe->arrays[i], NULL, NULL, NULL, 0, &digest, err);
        sum += tgen_digest_named(recipe->arrays[i]->name, digest);
    }
    tgen_recipe_free(recipe);
    if (status == TGEN_OK && sum != answer->digest)
        return tgen_fail(err, "%016" PRIx64 ", not %016" PRIx64, sum, answer->digest);
    return status;
}

int main(void) {
    tgen_context *context;
    tgen_error err;
    if (tgen_context_create(TGEN_CPU, 0, &context, &err) != TGEN_OK) {
        puts(err.message);
        return 1;
    }
    size_t right = 0;
    for (size_t i = 0; i < tgen_known_answer_count; i++) {
        if (check(context, &tgen_known_answers[i], &err) == TGEN_OK)
            right++;
        else
            printf("%s: %s\n", tgen_known_answers[i].name, err.message);
    }
    printf("%zu of %zu known answers on %s\n", right, tgen_known_answer_count,
           tgen_context_device(context));
    tgen_context_free(context);
    return right == 0 || right < tgen_known_answer_count;
}
