/* --dry-run: sizes, shards and free space. Its time does not grow with the number of ranks. */
#include "commands/generate.h"

#include "base/size.h"
#include "run/report.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>

enum {
    PRINTED_ARRAYS = 20,
    PRINTED_RANKS = 8,
    REPORTED_RANKS = 1024,
    REPORTED_SHARDS = 1 << 20 /* ranks times arrays, each of which has to be worked out */
};

typedef struct {
    const tgen_output *output; /* or NULL */
    uint64_t file_bytes, free_bytes;
    bool knows_space;
    tgen_error obstacle; /* what --force would be needed for; else empty */
} forecast;

static tgen_status look_at_disk(const tgen_options *options, forecast *disk, tgen_error *err) {
    if (!disk->output || strcmp(disk->output->path, "-") == 0)
        return TGEN_OK;
    tgen_status status = tgen_output_inspect(disk->output, true, err);
    if (status != TGEN_OK)
        return status;
    (void)tgen_output_inspect(disk->output, options->force || options->resume, &disk->obstacle);
    char path[PATH_MAX];
    struct statvfs space;
    snprintf(path, sizeof path, "%s", disk->output->path);
    disk->knows_space = statvfs(dirname(path), &space) == 0;
    disk->free_bytes = disk->knows_space ? (uint64_t)space.f_bavail * space.f_frsize : 0;
    return TGEN_OK;
}

/* The shares of at most `limit` ranks: the first ones, and the last. */
static json_t *list_shares(const tgen_plan *plan, uint64_t limit) {
    limit = tgen_min(limit, tgen_max(2, REPORTED_SHARDS / plan->array_count));
    int listed = (int)tgen_min(limit, (uint64_t)plan->ranks);
    json_t *shares = json_array();
    for (int i = 0; i < listed; i++) {
        int rank = i + 1 < listed ? i : plan->ranks - 1;
        json_array_append_new(shares,
                              json_pack("{si s{so}}", "rank", rank, "share", "bytes",
                                        tgen_count_to_json(tgen_plan_rank_bytes(plan, rank))));
    }
    return shares;
}

static json_t *describe(const tgen_run *run, const tgen_recipe *recipe, const tgen_plan *plan,
                        const forecast *disk, uint64_t listed_ranks) {
    json_t *report =
        json_pack("{ss si sb si sf so}", "version", tgen_version(), "status", 0, "dry_run", true,
                  "ranks", plan->ranks, "seconds", tgen_seconds() - run->began, "per_rank",
                  list_shares(plan, listed_ranks));
    if (disk->output) {
        tgen_report_add_output(report, disk->output->path, disk->output->format);
        json_object_set_new(report, "file_bytes", tgen_count_to_json(disk->file_bytes));
    }
    if (disk->knows_space) {
        json_object_set_new(report, "free_bytes", tgen_count_to_json(disk->free_bytes));
        json_object_set_new(report, "fits", json_boolean(disk->file_bytes <= disk->free_bytes));
    }
    tgen_report_add_tensors(report, recipe, NULL);
    tgen_report_add_plan(report, plan);
    return report;
}

static void print_arrays(const tgen_recipe *recipe) {
    for (size_t i = 0; i < tgen_min(recipe->array_count, PRINTED_ARRAYS); i++) {
        const tgen_array *array = recipe->arrays[i];
        printf("%s: %s [", array->name, array->dtype->name);
        for (int axis = 0; axis < array->ndim; axis++)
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

static void print_disk(const forecast *disk) {
    if (!disk->knows_space)
        return;
    printf("%s: %s, about %s; %s free%s\n", disk->output->path,
           tgen_format_name(disk->output->format), tgen_text_of_size(disk->file_bytes).text,
           tgen_text_of_size(disk->free_bytes).text,
           disk->file_bytes > disk->free_bytes ? ", so it does not fit" : "");
    if (disk->obstacle.message[0])
        printf("%s\n", disk->obstacle.message);
}

tgen_status tgen_dry_run(const tgen_run *run, const tgen_recipe *recipe, const tgen_plan *plan,
                         const tgen_output *output, uint64_t file_bytes, tgen_error *err) {
    forecast disk = {.output = output, .file_bytes = file_bytes};
    tgen_status status = run->rank == 0 ? look_at_disk(run->options, &disk, err) : TGEN_OK;
    status = tgen_agree(run->comm, status, err);
    if (status != TGEN_OK)
        return status;
    if (run->rank == 0 && !run->options->json) {
        json_t *brief = describe(run, recipe, plan, &disk, PRINTED_RANKS);
        print_arrays(recipe);
        print_shares(brief);
        print_disk(&disk);
        json_decref(brief);
    }
    bool reports = run->rank == 0 && tgen_report_wanted(run);
    return tgen_report_emit(
        run, reports ? describe(run, recipe, plan, &disk, REPORTED_RANKS) : NULL, err);
}
