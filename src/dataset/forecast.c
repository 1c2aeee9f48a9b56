#include "dataset/forecast.h"

#include "dataset/report.h"

#include <inttypes.h>

enum { REPORTED_SHARES = 1024, MOST_ADDED = 1 << 24, SAMPLED = 1 << 22 };

typedef struct {
    int idle_ranks;
    uint64_t least, most; /* bytes of a rank that has files */
    json_t *shares;       /* of the first such ranks */
} loads;

static loads deal_out(const tgen_deal *deal, bool estimates) {
    loads found = {deal->ranks, UINT64_MAX, 0, json_array()};
    tgen_dealer dealer;
    tgen_dealer_start(&dealer, deal);
    for (tgen_share share; tgen_dealer_next(&dealer, &share); found.idle_ranks -= share.ranks) {
        uint64_t bytes =
            estimates
                ? deal->bytes / deal->files * tgen_selection_count(deal->selection, share.window)
                : tgen_selection_bytes(deal->selection, share.window, UINT64_MAX);
        bytes /= (uint64_t)share.ranks;
        found.least = tgen_min(found.least, bytes);
        found.most = tgen_max(found.most, bytes);
        for (int i = 0; i < share.ranks && json_array_size(found.shares) < REPORTED_SHARES; i++)
            json_array_append_new(found.shares,
                                  json_pack("{si s{so s[[II]]}}", "rank", share.rank + i, "share",
                                            "bytes", tgen_count_to_json(bytes), "files",
                                            (json_int_t)share.window.begin,
                                            (json_int_t)share.window.end));
    }
    return found;
}

static void print_forecast(const tgen_deal *deal, const loads *found, bool estimates) {
    const tgen_fileset *files = deal->selection->files;
    printf("%s of %s on average: %s to %s\n", tgen_set_title(files, deal->files, NULL).text,
           tgen_text_of_size(deal->bytes / deal->files).text, tgen_fileset_path(files, 0).text,
           tgen_fileset_path(files, deal->files - 1).text);
    if (estimates)
        printf("total: about %s, by a sample of the files\n", tgen_text_of_size(deal->bytes).text);
    else
        printf("total: %s (%" PRIu64 " bytes)\n", tgen_text_of_size(deal->bytes).text, deal->bytes);
    printf("%d rank%s: %s to %s each", deal->ranks, deal->ranks == 1 ? "" : "s",
           tgen_text_of_size(found->least).text, tgen_text_of_size(found->most).text);
    if (found->idle_ranks)
        printf(", but for %d with no file", found->idle_ranks);
    putchar('\n');
}

tgen_status tgen_set_forecast(const tgen_member *member, tgen_manifest *wanted, tgen_deal deal,
                              json_t *report, bool prints, tgen_error *err) {
    bool estimates = tgen_sizes_are_drawn(member->files) && deal.files > MOST_ADDED;
    wanted->bytes = deal.bytes =
        tgen_selection_bytes(deal.selection, TGEN_ALL_FILES, estimates ? SAMPLED : UINT64_MAX);
    uint64_t file_bytes = tgen_file_estimate(&member->file) - member->output.source->bytes;
    if (!tgen_size_mul(file_bytes, deal.files, &file_bytes) ||
        !tgen_size_add(file_bytes, deal.bytes, &file_bytes))
        return tgen_refuse(err, "with this layout the files exceed 2^63 bytes");
    loads found = deal_out(&deal, estimates);
    if (prints)
        print_forecast(&deal, &found, estimates);
    json_object_update_new(report,
                           json_pack("{so so sb}", "per_rank", found.shares, "file_bytes",
                                     tgen_count_to_json(file_bytes), "estimated", estimates));
    tgen_set_report_add_set(report, member->folder, wanted);
    return TGEN_OK;
}
