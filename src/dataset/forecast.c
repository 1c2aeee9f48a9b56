#include "dataset/forecast.h"

#include "base/size.h"
#include "dataset/account.h"
#include "dataset/member.h"
#include "dataset/site.h"
#include "run/report.h"

#include <inttypes.h>

enum { REPORTED_SHARES = 1024 };

typedef struct {
    const tgen_manifest *wanted;
    const char *folder; /* or NULL */
    int ranks, idle_ranks;
    uint64_t least, most; /* bytes of a rank that has files */
    json_t *shares;       /* of the first such ranks */
    uint64_t file_bytes, free_bytes;
    bool knows_space;
} forecast;

static void deal(forecast *plan) {
    tgen_file_range range;
    tgen_selection all = tgen_select_all(plan->wanted->recipe->files, &range);
    tgen_share whole = {.window = range, .files = range.end, .bytes = plan->wanted->bytes};
    tgen_dealer dealer;
    tgen_dealer_start(&dealer, &all, &whole, plan->ranks);
    plan->idle_ranks = plan->ranks;
    plan->least = UINT64_MAX;
    plan->shares = json_array();
    for (tgen_share share; tgen_dealer_next(&dealer, &share); plan->idle_ranks--) {
        plan->least = tgen_min(plan->least, share.bytes);
        plan->most = tgen_max(plan->most, share.bytes);
        if (json_array_size(plan->shares) < REPORTED_SHARES)
            json_array_append_new(plan->shares,
                                  json_pack("{si s{so s[[II]]}}", "rank", share.rank, "share",
                                            "bytes", tgen_count_to_json(share.bytes), "files",
                                            (json_int_t)share.window.begin,
                                            (json_int_t)share.window.end));
    }
}

static tgen_status make_forecast(forecast *plan, tgen_error *err) {
    const tgen_manifest *wanted = plan->wanted;
    uint64_t overhead;
    tgen_status status = tgen_member_check(wanted, &wanted->layout, &overhead, err);
    if (status != TGEN_OK)
        return status;
    if (!tgen_size_mul(overhead, tgen_fileset_count(wanted->recipe->files), &overhead) ||
        !tgen_size_add(overhead, wanted->bytes, &plan->file_bytes))
        return tgen_refuse(err, "with this layout the files exceed 2^63 bytes");
    plan->knows_space = plan->folder && tgen_site_free_bytes(plan->folder, &plan->free_bytes);
    deal(plan);
    return TGEN_OK;
}

static void print_forecast(const forecast *plan) {
    const tgen_fileset *files = plan->wanted->recipe->files;
    uint64_t count = tgen_fileset_count(files), bytes = plan->wanted->bytes;
    printf("%" PRIu64 " %s file%s of %s on average: %s to %s\n", count, tgen_fileset_format(files),
           count == 1 ? "" : "s", tgen_text_of_size(bytes / count).text,
           tgen_fileset_path(files, 0).text, tgen_fileset_path(files, count - 1).text);
    printf("total: %s (%" PRIu64 " bytes)\n", tgen_text_of_size(bytes).text, bytes);
    printf("%d rank%s: %s to %s each", plan->ranks, plan->ranks == 1 ? "" : "s",
           tgen_text_of_size(plan->least).text, tgen_text_of_size(plan->most).text);
    if (plan->idle_ranks)
        printf(", but for %d with no file", plan->idle_ranks);
    putchar('\n');
    if (plan->knows_space)
        printf("%s: about %s; %s free%s\n", plan->folder, tgen_text_of_size(plan->file_bytes).text,
               tgen_text_of_size(plan->free_bytes).text,
               plan->file_bytes > plan->free_bytes ? ", so it does not fit" : "");
    if (plan->folder && tgen_manifest_exists(plan->folder))
        printf("'%s' holds a dataset already\n", plan->folder);
}

static json_t *describe(const tgen_run *run, const forecast *plan) {
    json_t *report =
        json_pack("{ss si sb si sf sO so}", "version", tgen_version(), "status", 0, "dry_run", true,
                  "ranks", plan->ranks, "seconds", tgen_seconds() - run->began, "per_rank",
                  plan->shares, "file_bytes", tgen_count_to_json(plan->file_bytes));
    if (plan->knows_space)
        json_object_update_new(report, json_pack("{so sb}", "free_bytes",
                                                 tgen_count_to_json(plan->free_bytes), "fits",
                                                 plan->file_bytes <= plan->free_bytes));
    tgen_account_add_set(report, plan->folder, plan->wanted);
    return report;
}

tgen_status tgen_dataset_forecast(const tgen_run *run, const tgen_manifest *wanted,
                                  tgen_error *err) {
    const tgen_options *options = run->options;
    forecast plan = {.wanted = wanted,
                     .folder = options->output,
                     .ranks = options->ranks ? (int)options->ranks : run->ranks};
    bool leads = run->rank == 0;
    tgen_status status = tgen_agree(run->comm, leads ? make_forecast(&plan, err) : TGEN_OK, err);
    if (status == TGEN_OK && leads && !options->json)
        print_forecast(&plan);
    if (status == TGEN_OK)
        status = tgen_report_emit(
            run, leads && tgen_report_wanted(run) ? describe(run, &plan) : NULL, err);
    json_decref(plan.shares);
    return status;
}
