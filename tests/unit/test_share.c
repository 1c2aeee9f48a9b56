/* Sharing a set's files among ranks. */
#include "dataset/share.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { FILES = 5000, LARGEST = 9000 * 100 };

static int make_recipe(void **state) {
    const char job[] =
        "{\"stream_version\": 1, \"format_version\": 1,"
        "\"files\": {\"count\": 5000, \"draw\": {\"n\": \"normal:mean=500,std=2000,max=9000\"}},"
        "\"tensors\": {\"x\": {\"dims\": [\"n\", 100], \"dtype\": \"u8\"}}}";
    return tgen_recipe_load(job, sizeof job - 1, (tgen_recipe **)state, NULL);
}

static int free_recipe(void **state) {
    tgen_recipe_free(*state);
    return 0;
}

static bool select_files(const tgen_recipe *recipe, const char *text, tgen_selection *selection) {
    json_t *list = json_loads(text, 0, NULL);
    bool valid = tgen_selection_from_json(list, recipe->files, selection);
    json_decref(list);
    return valid;
}

static void check_shares(const tgen_selection *selection, int ranks) {
    int takers[FILES] = {0};
    tgen_share whole = tgen_share_whole(selection);
    uint64_t even = (whole.bytes + whole.files * tgen_file_weight(0)) / (uint64_t)ranks;
    for (int rank = 0; rank < ranks; rank++) {
        tgen_share share = tgen_share_of_rank(selection, &whole, rank, ranks);
        tgen_walk walk;
        tgen_walk_start(&walk, selection, share.window);
        uint64_t weight = 0;
        for (uint64_t file, bytes, alone; tgen_walk_next(&walk, &file, &bytes); takers[file]++) {
            tgen_fileset_bytes(selection->files, file, 1, &alone);
            assert_int_equal(bytes, alone);
            weight += tgen_file_weight(bytes);
        }
        assert_int_equal(weight, share.bytes + share.files * tgen_file_weight(0));
        assert_true(llabs((long long)(weight - even)) <= (long long)tgen_file_weight(LARGEST));
    }
    for (uint64_t file = 0; file < FILES; file++)
        assert_int_equal(takers[file], tgen_selection_has(selection, file));
}

static void every_file_has_one_rank_and_bytes_are_even(void **state) {
    const char *lists[] = {"[[0, 5000]]", "[[3, 4], [4, 2049], [4000, 4097], [4999, 5000]]",
                           "[[17, 19]]", "[]"};
    const int ranks[] = {1, 3, 7, 64};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        tgen_selection selection;
        assert_true(select_files(*state, lists[i], &selection));
        for (size_t j = 0; j < sizeof ranks / sizeof *ranks; j++)
            check_shares(&selection, ranks[j]);
        free(selection.ranges);
    }
}

static void bad_lists_are_refused(void **state) {
    const char *lists[] = {"{}",        "[[0, 5001]]", "[[5, 5]]", "[[0, 9], [8, 10]]",
                           "[[-1, 2]]", "[3]"};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        tgen_selection selection;
        assert_false(select_files(*state, lists[i], &selection));
        free(selection.ranges);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_file_has_one_rank_and_bytes_are_even),
                                       cmocka_unit_test(bad_lists_are_refused)};
    return cmocka_run_group_tests(tests, make_recipe, free_recipe);
}
