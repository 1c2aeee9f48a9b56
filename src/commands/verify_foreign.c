#include "commands/verify_foreign.h"

#include "commands/request.h"
#include "foreign/verdict.h"
#include "library/compare.h"
#include "library/context.h"
#include "parallel/stop.h"
#include "run/report.h"
#include "run/route.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CPU_SLAB = 1 << 20, GPU_SLAB = 16 << 20 };

typedef struct {
    tgen_target target; /* its digest and bytes are those of the arrays that were compared */
    tgen_source source;
    int readers; /* the first so many ranks have the source open */
    tgen_foreign_verdict verdict;
    uint64_t *digests; /* of each array of the recipe */
    const tgen_source_format *format;
    bool compared;
} foreign_check;

static tgen_status check_options(const tgen_options *options, tgen_error *err) {
    if (options->written_by || options->grid.ndim)
        return tgen_refuse(err, "%s cannot go with a recipe",
                           options->written_by ? "--written-by" : "--grid");
    if (options->job && strcmp(options->job, "-") == 0 && strcmp(options->path, "-") == 0)
        return tgen_refuse(err, "the job and the data cannot both come from standard input");
    if (options->repair && !tgen_path_can(options->path, TGEN_CAN_REWRITE))
        return tgen_refuse(err,
                           "with a recipe, only files of a mounted file system can be repaired");
    if (options->repair && !options->force)
        return tgen_refuse(err,
                           "%s may be another program's, and --repair would put the recipe's "
                           "values in it; add --force to do so",
                           options->path);
    if (options->repair && (options->rtol > 0 || options->atol > 0))
        return tgen_refuse(err, "--repair writes exact values, so it cannot go with a tolerance");
    return tgen_check_tolerances(options->rtol, options->atol, err);
}

static bool is_chosen(const tgen_array *array, const char *pattern) {
    const char *names[] = {array->name, array->tensor->name};
    for (size_t i = 0; pattern && i < TGEN_COUNT_OF(names); i++)
        if (strcmp(pattern, names[i]) == 0 || fnmatch(pattern, names[i], 0) == 0)
            return true;
    return !pattern;
}

static int by_place(const void *a, const void *b) {
    const tgen_match *x = a, *y = b;
    return (x->found > y->found) - (x->found < y->found);
}

/* A raw file is taken to hold the array as we would write it. */
static const tgen_foreign_array *find(tgen_contents *contents, const tgen_array *array) {
    const tgen_foreign_array *found =
        tgen_contents_find(contents, array->name + (*array->name == '/'));
    found = found ? found : tgen_contents_find(contents, array->name);
    found = found || contents->count != 1 ? found : tgen_contents_find(contents, "");
    if (found && found->is_raw)
        contents->files[found->file].end = array->bytes;
    return found;
}

static tgen_status count_chosen(const foreign_check *check, tgen_error *err) {
    const char *pattern = check->target.run->options->tensor;
    const tgen_contents *contents = &check->source.contents;
    size_t chosen = 0;
    for (size_t i = 0; i < check->target.recipe->array_count; i++)
        chosen += is_chosen(check->target.recipe->arrays[i], pattern);
    if (chosen == 0)
        return tgen_refuse(err, "the recipe has no array that --tensor names");
    if (chosen > 1 && contents->count == 1 && !*contents->arrays->name)
        return tgen_refuse(err,
                           "%s holds one array with no name, but the recipe has %zu; choose one "
                           "with --tensor",
                           check->target.path, chosen);
    return TGEN_OK;
}

static tgen_status match_arrays(foreign_check *check, tgen_error *err) {
    const tgen_recipe *recipe = check->target.recipe;
    tgen_contents *contents = &check->source.contents;
    tgen_foreign_verdict *verdict = &check->verdict;
    bool *known = calloc(contents->count + 1, sizeof *known);
    if (!known)
        return tgen_no_memory(err);
    for (size_t i = 0; i < recipe->array_count; i++) {
        const tgen_array *array = recipe->arrays[i];
        bool chosen = is_chosen(array, check->target.run->options->tensor);
        tgen_match match = {.array = array, .index = i};
        match.found = chosen ? find(contents, array) : tgen_contents_find(contents, array->name);
        if (match.found)
            known[match.found - contents->arrays] = true;
        tgen_error why;
        if (!chosen)
            continue;
        if (!match.found)
            json_array_append_new(verdict->missing, json_string(array->name));
        else if (tgen_match_fit(&match, verdict->is_tolerant, &why) != TGEN_OK)
            json_array_append_new(verdict->unfit, json_pack("{ss so}", "array", array->name, "why",
                                                            tgen_text_to_json(why.message)));
        else
            verdict->matches[verdict->count++] = match;
    }
    qsort(verdict->matches, verdict->count, sizeof *verdict->matches, by_place);
    for (size_t i = 0; i < contents->count; i++)
        if (!known[i])
            json_array_append_new(verdict->extra, tgen_text_to_json(contents->arrays[i].name));
    free(known);
    return TGEN_OK;
}

static tgen_status open_source(foreign_check *check, bool writable, tgen_error *err) {
    tgen_foreign_verdict *verdict = &check->verdict;
    tgen_source *source = &check->source;
    verdict->count = 0;
    json_array_clear(verdict->missing);
    json_array_clear(verdict->extra);
    const tgen_route *route = &check->target.route;
    *source = (tgen_source){check->target.path,
                            route->transport == &tgen_direct ? TGEN_INPUT_DIRECT
                            : route->uncached                ? TGEN_INPUT_UNCACHED
                                                             : TGEN_INPUT_CACHED,
                            .writable = writable};
    tgen_status status = tgen_source_open(source, check->target.run->options->format, err);
    if (!source->format)
        return status;
    check->format = source->format;
    if (status == TGEN_OK && check->target.run->options->repair && source->input.is_stream)
        status = tgen_refuse(err, "a stream cannot be repaired");
    if (status == TGEN_OK && check->target.run->options->repair && !source->format->write)
        status = tgen_refuse(err, "another program's %s cannot be repaired", source->format->name);
    if (status == TGEN_OK)
        status = count_chosen(check, err);
    return status == TGEN_OK ? match_arrays(check, err) : status;
}

/* Agreed. A stream reaches rank 0 alone. */
static tgen_status prepare(foreign_check *check, tgen_error *err) {
    tgen_run *run = check->target.run;
    size_t count = check->target.recipe->array_count + 1;
    tgen_foreign_verdict *verdict = &check->verdict;
    *verdict =
        (tgen_foreign_verdict){.matches = calloc(count, sizeof *verdict->matches),
                               .reports = calloc(count, sizeof *verdict->reports),
                               .missing = json_array(),
                               .extra = json_array(),
                               .unfit = json_array(),
                               .is_tolerant = run->options->rtol > 0 || run->options->atol > 0};
    check->digests = calloc(count, sizeof *check->digests);
    tgen_status status = verdict->matches && verdict->reports && verdict->missing &&
                                 verdict->extra && verdict->unfit && check->digests
                             ? TGEN_OK
                             : tgen_no_memory(err);
    if (status == TGEN_OK && run->rank == 0)
        status = open_source(check, false, err);
    if (status == TGEN_OK && run->rank == 0 && !check->source.input.is_stream)
        status = tgen_source_check_sizes(&check->source, err);
    status = tgen_agree(run->comm, status, err);
    uint64_t is_stream = check->source.input.is_stream;
    tgen_allreduce(run->comm, &is_stream, 1, MPI_MAX);
    check->readers = is_stream ? 1 : run->ranks;
    check->target.route.transport = is_stream ? &tgen_pipe : check->target.route.transport;
    if (status == TGEN_OK && run->rank > 0 && !is_stream)
        status = open_source(check, false, err);
    return tgen_agree(run->comm, status, err);
}

/* Compares this rank's share of the matches, or repairs its share of those that differed. */
static tgen_status go_over(foreign_check *check, int workers, bool repairs, tgen_error *err) {
    const tgen_run *run = check->target.run;
    const tgen_foreign_verdict *verdict = &check->verdict;
    uint64_t total = 0, slab = run->options->slab, rank = (uint64_t)run->rank;
    for (size_t i = 0; i < verdict->count; i++)
        if (!repairs || verdict->reports[i].bad_elements)
            total += verdict->matches[i].array->bytes;
    tgen_matcher matcher = {.source = &check->source,
                            .context = run->context,
                            .rtol = run->options->rtol,
                            .atol = run->options->atol,
                            .slab = slab          ? slab
                                    : run->on_gpu ? GPU_SLAB
                                                  : CPU_SLAB * (uint64_t)run->threads,
                            .repairs = repairs,
                            .begin = tgen_share_start(total, (uint64_t)workers, rank),
                            .end = tgen_share_start(total, (uint64_t)workers, rank + 1)};
    double began = tgen_seconds();
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < verdict->count && status == TGEN_OK; i++) {
        const tgen_match *match = &verdict->matches[i];
        tgen_check_report again = {0};
        uint64_t unused = 0;
        if (repairs && verdict->reports[i].bad_elements == 0)
            continue;
        status = tgen_matcher_compare(&matcher, match, repairs ? &again : &verdict->reports[i],
                                      repairs ? &unused : &check->digests[match->index], err);
        if (status != TGEN_OK)
            tgen_error_prefix(err, "%s", check->source.contents.files[match->found->file].path);
    }
    check->target.rank_bytes = matcher.compared_bytes;
    check->target.repaired_bytes += matcher.repaired_bytes;
    run->times->busy += tgen_seconds() - began;
    run->times->moving += matcher.reading_seconds;
    run->times->generating += matcher.generating_seconds;
    tgen_matcher_free(&matcher);
    return status;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI sets the signature
static void add_reports(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        tgen_check_report_add((tgen_check_report *)into + i, (tgen_check_report *)from + i);
}

/* Collective. Gives every reader what all have found. */
static void pool(foreign_check *check) {
    const tgen_run *run = check->target.run;
    tgen_foreign_verdict *verdict = &check->verdict;
    tgen_allreduce(run->comm, check->digests, check->target.recipe->array_count, MPI_SUM);
    uint64_t any = tgen_foreign_bad_elements(verdict) > 0 || verdict->is_tolerant;
    tgen_allreduce(run->comm, &any, 1, MPI_MAX);
    if (any && check->readers > 1) {
        MPI_Datatype type;
        MPI_Op add;
        MPI_Type_contiguous(sizeof *verdict->reports, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Op_create(add_reports, true, &add);
        MPI_Allreduce(MPI_IN_PLACE, verdict->reports, (int)verdict->count, type, add, run->comm);
        MPI_Op_free(&add);
        MPI_Type_free(&type);
    }
    check->target.bytes = check->target.digest = 0;
    for (size_t i = 0; i < verdict->count; i++) {
        const tgen_match *match = &verdict->matches[i];
        check->target.bytes += match->array->bytes;
        check->target.digest += tgen_digest_named(match->array->name, check->digests[match->index]);
    }
}

/* Agreed. */
static tgen_status close_source(foreign_check *check, tgen_status status, tgen_error *err) {
    tgen_error cause;
    tgen_status closed = check->source.path ? tgen_source_close(&check->source, &cause) : TGEN_OK;
    if (status == TGEN_OK && closed != TGEN_OK) {
        tgen_error_set(err, "%s: %s", check->target.path, cause.message);
        status = closed;
    }
    return tgen_agree(check->target.run->comm, status, err);
}

static tgen_status open_foreign(tgen_target *target, tgen_error *err) {
    const tgen_run *run = target->run;
    bool is_mounted = tgen_path_can(target->path, TGEN_IS_MOUNTED);
    tgen_stop_release(); /* there is nothing to save, and a stream may never end */
    target->title = tgen_path_of("%s", target->path);
    target->route.transport =
        run->options->direct == TGEN_ON ? &tgen_direct : tgen_transport_of(target->path);
    target->route.uncached = is_mounted && run->options->direct != TGEN_OFF;
    tgen_status status = check_options(run->options, err);
    if (status == TGEN_OK)
        status = tgen_request_recipe(run, &target->recipe, err);
    if (status != TGEN_OK)
        return status;
    if (target->recipe->files)
        return tgen_refuse(err, "a set of files is verified by its manifest, with no recipe");
    target->pieces = target->recipe->array_count;
    target->bytes = target->recipe->bytes;
    return prepare((foreign_check *)target, err);
}

static tgen_status compare(tgen_target *target, bool prints, tgen_error *err) {
    foreign_check *check = (foreign_check *)target;
    const tgen_run *run = target->run;
    tgen_status status = tgen_run_settle_scales(run, target->recipe, err);
    if (status == TGEN_OK && run->rank < check->readers)
        status = go_over(check, check->readers, false, err);
    status = tgen_agree(run->comm, status, err);
    if (status != TGEN_OK)
        return status;
    check->compared = true;
    pool(check);
    if (prints)
        tgen_foreign_print_faults(&check->verdict);
    if (prints && tgen_run_speaks(run))
        tgen_foreign_print_notes(&check->verdict);
    return TGEN_OK;
}

/* For one rank. */
static tgen_status judge_layout(const foreign_check *check, tgen_error *err) {
    size_t missing = json_array_size(check->verdict.missing),
           unfit = json_array_size(check->verdict.unfit);
    if (missing || unfit)
        return tgen_damaged(
            err, "%s: of the recipe's arrays, %zu missing and %zu of another shape or type",
            check->target.path, missing, unfit);
    return TGEN_OK;
}

static tgen_status judge(tgen_target *target, tgen_error *err) {
    foreign_check *check = (foreign_check *)target;
    uint64_t bad = tgen_foreign_bad_elements(&check->verdict);
    tgen_status status = judge_layout(check, err);
    if (status == TGEN_OK && check->source.input.is_stream)
        status = tgen_source_check_sizes(&check->source, err);
    if (status == TGEN_OK && bad)
        status = tgen_damaged(err, "%s: %" PRIu64 " element%s from the recipe%s",
                              check->target.path, bad, bad == 1 ? " differs" : "s differ",
                              check->verdict.is_tolerant ? " by more than the tolerance" : "");
    return close_source(check, status, err);
}

/* The verdict stays that of the file as it was found. */
static tgen_status read_back(foreign_check *check, tgen_error *err) {
    tgen_check_report *found = check->verdict.reports;
    check->verdict.reports = calloc(check->target.recipe->array_count + 1, sizeof *found);
    tgen_status status =
        check->verdict.reports ? open_source(check, false, err) : tgen_no_memory(err);
    status = tgen_agree(check->target.run->comm, status, err);
    memset(check->digests, 0, check->target.recipe->array_count * sizeof *check->digests);
    if (status == TGEN_OK)
        status = compare(&check->target, false, err);
    if (status == TGEN_OK && (status = judge(&check->target, err)) == TGEN_DATA_DIFFER)
        tgen_error_prefix(err, "the repair did not hold");
    free(check->verdict.reports);
    check->verdict.reports = found;
    return status;
}

static tgen_status repair(tgen_target *target, tgen_error *err) {
    foreign_check *check = (foreign_check *)target;
    const tgen_run *run = target->run;
    /* Nodes that write to one page can lose each other's bytes. */
    int writers = tgen_route_may_share_pages(run, target->path) && !check->format->one_writer
                      ? run->ranks
                      : 1;
    tgen_status status = judge_layout(check, err);
    if (status == TGEN_OK && run->rank < writers)
        status = open_source(check, true, err);
    if (status == TGEN_OK && run->rank < writers)
        status = go_over(check, writers, true, err);
    status = close_source(check, status, err);
    target->repaired_bytes = tgen_total(run->comm, target->repaired_bytes);
    if (status == TGEN_OK)
        status = read_back(check, err);
    if (status == TGEN_OK)
        tgen_run_say(run, "repaired %s: rewrote %s", target->path,
                     tgen_text_of_size(target->repaired_bytes).text);
    return status;
}

static void describe(tgen_target *target, json_t *report) {
    const foreign_check *check = (foreign_check *)target;
    bool is_whole = check->compared && check->verdict.count == check->target.recipe->array_count;
    tgen_report_add_output(report, target->path, NULL);
    if (target->recipe)
        tgen_report_add_tensors(report, target->recipe, is_whole ? check->digests : NULL);
    if (check->compared)
        tgen_foreign_describe(&check->verdict, report);
    if (check->format)
        json_object_set_new(report, "format", json_string(check->format->name));
}

static void release(tgen_target *target) {
    foreign_check *check = (foreign_check *)target;
    if (check->source.path)
        (void)tgen_source_close(&check->source, NULL);
    free(check->verdict.matches);
    free(check->verdict.reports);
    json_decref(check->verdict.missing);
    json_decref(check->verdict.extra);
    json_decref(check->verdict.unfit);
    free(check->digests);
    tgen_recipe_free(target->recipe);
}

const tgen_verify_kind tgen_foreign_verify = {
    sizeof(foreign_check), open_foreign, compare, NULL, judge, repair, describe, release};
