#include "single/forecast.h"

#include "run/report.h"

#include <inttypes.h>

enum {
    PRINTED_ARRAYS = 20,
    PRINTED_RANKS = 8,
    REPORTED_RANKS = 1024,
    REPORTED_SHARDS = 1 << 20 /* ranks times stages, each of which has to be worked out */
};

/* The shares of at most `limit` ranks: the first ones, and the last. */
static void add_shares(json_t *report, const tgen_work *work, uint64_t limit) {
    limit = tgen_min(limit, tgen_max(2, REPORTED_SHARDS / tgen_work_stages(work)));
    int ranks = work->plan.ranks, listed = (int)tgen_min(limit, (uint64_t)ranks);
    json_t *shares = json_array();
    for (int i = 0; i < listed; i++) {
        int rank = i + 1 < listed ? i : ranks - 1;
        json_array_append_new(shares,
                              json_pack("{si s{so}}", "rank", rank, "share", "bytes",
                                        tgen_count_to_json(tgen_work_rank_bytes(work, rank))));
    }
    json_object_set_new(report, "per_rank", shares);
    tgen_report_add_work(report, work);
}

static void print_arrays(const tgen_recipe *recipe) {
    for (size_t i = 0; i < tgen_min(recipe->array_count, PRINTED_ARRAYS); i++) {
        const tgen_array *array = recipe->arrays[i];
        printf("%s: %s [", array->name, array->dtype->name);
        for (int axis = 0; axis < tgen_shown_ndim(array); axis++)
            printf("%s%" PRIu64, axis ? ", " : "", array->shape[axis]);
        printf("], %s\n", tgen_text_of_size(array->bytes).text);
    }
    if (recipe->array_count > PRINTED_ARRAYS)
        printf("and %zu more arrays\n", recipe->array_count - PRINTED_ARRAYS);
    printf("total: %s (%" PRIu64 " bytes)\n", tgen_text_of_size(recipe->bytes).text, recipe->bytes);
}

static void print_shares(const json_t *report) {
    size_t i, j;
    const json_t *entry, *block;
    json_array_foreach (json_object_get(report, "per_rank"), i, entry) {
        const json_t *share = json_object_get(entry, "share");
        json_int_t rank = json_integer_value(json_object_get(entry, "rank"));
        uint64_t bytes = 0;
        tgen_count_from_json(json_object_get(share, "bytes"), &bytes);
        printf("%srank %lld: %s", (size_t)rank == i ? "" : "...\n", rank,
               tgen_text_of_size(bytes).text);
        json_array_foreach (json_object_get(share, "blocks"), j, block)
            printf("%s%s[%s]", j ? " " : ", with ",
                   json_string_value(json_object_get(share, "array")), json_string_value(block));
        putchar('\n');
    }
}

void tgen_forecast_work(const tgen_run *run, const tgen_recipe *recipe, const tgen_work *work,
                        json_t *report, bool prints) {
    if (prints) {
        add_shares(report, work, PRINTED_RANKS);
        print_arrays(recipe);
        print_shares(report);
    }
    if (tgen_report_wanted(run)) {
        add_shares(report, work, REPORTED_RANKS);
        tgen_report_add_tensors(report, recipe, NULL);
    }
}
