/* Shards have every byte once, no page twice and even loads, for thousands of ranks, without MPI.
 */
#include "run/plan.h"
#include "run/shards.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { PAGE = 4096, MOST_CUTS = 3 };

static uint64_t draw(uint64_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 11) % limit;
}

static tgen_shards draw_shards(int ranks, bool resumed) {
    static const uint64_t units[] = {PAGE, PAGE, 3 * PAGE, 1 << 20};
    tgen_shards shards = {.ranks = ranks, .size = 1 + draw(UINT64_C(1) << (10 + draw(40)))};
    shards.unit = units[draw(TGEN_COUNT_OF(units))];
    shards.shard_unit = shards.unit << (draw(4) ? 0 : 8);
    shards.cuts = calloc(MOST_CUTS, sizeof *shards.cuts);
    for (uint64_t at = 0, cuts = draw(MOST_CUTS + 1); shards.cut_count < cuts;) {
        at += (1 + draw(shards.size / shards.shard_unit / 2 + 1)) * shards.shard_unit;
        if (at >= shards.size)
            break;
        shards.cuts[shards.cut_count++] = at;
    }
    for (uint64_t at = 0, step = shards.size / shards.unit / 5 + 1; at < shards.size;) {
        uint64_t end =
            resumed ? tgen_min(at + (1 + draw(step)) * shards.unit, shards.size) : shards.size;
        assert_true(tgen_ranges_add(&shards.left, (tgen_range){at, end}));
        at = end + draw(step) * shards.unit;
    }
    return shards;
}

static int by_beginning(const void *a, const void *b) {
    uint64_t first = ((const tgen_range *)a)->begin, second = ((const tgen_range *)b)->begin;
    return (first > second) - (first < second);
}

static void check_shards(const tgen_shards *shards) {
    tgen_range all = {0, shards->size};
    uint64_t total = tgen_ranges_size(&shards->left, all), even = total / (uint64_t)shards->ranks;
    uint64_t slack = 2 * (shards->cut_count + 1) * tgen_max(shards->shard_unit, TGEN_LEAST_SHARD);
    size_t count = 0, room = 8 * (size_t)shards->ranks + 1024;
    tgen_range *slabs = calloc(room, sizeof *slabs);
    for (int rank = 0; rank < shards->ranks; rank++) {
        tgen_shard_cursor cursor = {.shards = shards, .rank = rank};
        uint64_t load = 0;
        for (tgen_range slab; tgen_shard_next(&cursor, tgen_max(even, 1 << 20), &slab);
             slabs[count++] = slab) {
            assert_true(count < room && slab.begin < slab.end);
            assert_int_equal(slab.begin % shards->unit, 0);
            if (load == 0 && rank % 61 == 0) {
                assert_int_equal(tgen_shards_owner(shards, slab.begin), rank);
                assert_int_equal(tgen_shards_owner(shards, slab.end - 1), rank);
                assert_true(shards->left.count > 1 || slab.begin % shards->shard_unit == 0);
            }
            load += slab.end - slab.begin;
        }
        assert_true(load <= even + slack && load + slack >= even);
        assert_true(load == 0 || shards->cut_count || shards->left.count > 1 ||
                    load >= tgen_min(total, PAGE) || slabs[count - 1].end == shards->size);
    }
    qsort(slabs, count, sizeof *slabs, by_beginning);
    uint64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        assert_true(i == 0 || slabs[i - 1].end <= slabs[i].begin);
        assert_int_equal(tgen_ranges_size(&shards->left, slabs[i]), slabs[i].end - slabs[i].begin);
        covered += slabs[i].end - slabs[i].begin;
    }
    assert_int_equal(covered, total);
    free(slabs);
}

static void every_byte_once_no_page_twice_and_even_loads(void **state) {
    (void)state;
    const struct {
        int ranks, rounds;
    } trials[] = {{1, 200}, {3, 1000}, {64, 500}, {4096, 60}, {65536, 12}};
    for (size_t i = 0; i < TGEN_COUNT_OF(trials); i++) {
        for (int round = 0; round < trials[i].rounds; round++) {
            tgen_shards shards = draw_shards(trials[i].ranks, round % 2);
            check_shards(&shards);
            tgen_shards_free(&shards);
        }
    }
}

static void a_small_file_goes_to_few_ranks(void **state) {
    (void)state;
    tgen_range all = {0, 3 * TGEN_LEAST_SHARD + 128}, slab;
    tgen_shards shards = {4096, all.end, PAGE, PAGE, .left = {&all, 1}};
    int working = 0;
    for (int rank = 0; rank < shards.ranks; rank++)
        working += tgen_shard_next(&(tgen_shard_cursor){.shards = &shards, .rank = rank},
                                   UINT64_MAX, &slab);
    assert_int_equal(working, 3);
}

static void ranks_take_turns_at_a_stream(void **state) {
    (void)state;
    enum { RANKS = 3, TURN = 2 * PAGE };
    tgen_range all = {0, 10 * TURN + 5}, slab;
    tgen_shards shards = {RANKS, all.end, PAGE, PAGE, TURN, .left = {&all, 1}};
    tgen_shard_cursor cursors[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        cursors[rank] = (tgen_shard_cursor){.shards = &shards, .rank = rank};
    uint64_t reached = 0;
    for (int turn = 0; tgen_shard_next(&cursors[turn % RANKS], 1, &slab);
         turn++, reached = slab.end)
        assert_int_equal(slab.begin, reached);
    assert_int_equal(reached, all.end);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_once_no_page_twice_and_even_loads),
        cmocka_unit_test(a_small_file_goes_to_few_ranks),
        cmocka_unit_test(ranks_take_turns_at_a_stream)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
