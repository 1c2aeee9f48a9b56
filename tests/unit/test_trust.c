/* A GPU is checked on every kind of array, however many arrays come before it. */
#include "recipe/recipe.h"
#include "run/trust.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void many_like_arrays_share_their_checks(void **state) {
    (void)state;
    tgen_recipe *recipe;
    assert_int_equal(tgen_recipe_parse("tensors:\n"
                                       "  a{0..999}: {dims: [4]}\n"
                                       "  longer: {dims: [5], seed: 1}\n"
                                       "  normal: {dims: [4], dist: normal}\n"
                                       "  blocks: {dims: [32], dtype: mxfp4}\n",
                                       &recipe, NULL),
                     TGEN_OK);
    json_t *tally = json_object();
    assert_int_equal(recipe->array_count, 1004);
    for (size_t i = 0; i < recipe->array_count; i++)
        assert_int_equal(tgen_trust_needs_check(tally, recipe->arrays[i]),
                         i < TGEN_CHECKS_A_KIND || i > 1000);
    json_decref(tally);
    tgen_recipe_free(recipe);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(many_like_arrays_share_their_checks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
