#include "run/report.h"

#include "base/size.h"
#include "library/context.h"
#include "run/pipeline.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tgen_short_text tgen_text_of_digest(uint64_t digest) {
    tgen_short_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, digest);
    return hex;
}

json_t *tgen_digest_to_json(uint64_t digest) {
    return json_string(tgen_text_of_digest(digest).text);
}

json_t *tgen_text_to_json(const char *text) {
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *c = plain; c && *c; c++)
        *c = (unsigned char)*c < 0x80 ? *c : '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}

/* The path with its folder resolved, whether or not the file exists. False if the folder does not.
 */
static bool resolve(const char *path, char resolved[2 * PATH_MAX]) {
    char folder[PATH_MAX], name[PATH_MAX];
    if (realpath(path, resolved))
        return true;
    snprintf(folder, sizeof folder, "%s", path);
    snprintf(name, sizeof name, "%s", path);
    if (!realpath(dirname(folder), resolved))
        return false;
    snprintf(resolved + strlen(resolved), PATH_MAX, "/%s", basename(name));
    return true;
}

/* Whether `report` is the file `path`, one that is kept beside it, or one inside it. */
static bool collides(const char *report, const char *path) {
    static const char *const endings[] = {"", ".partial", ".progress", ".progress~"};
    char other[2 * PATH_MAX];
    if (!path || !resolve(path, other) || strncmp(report, other, strlen(other)) != 0)
        return false;
    const char *ending = report + strlen(other);
    for (size_t i = 0; i < TGEN_COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return ending[0] == '/';
}

static bool ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) &&
           strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/* By its beginning, since a killed run may have left only that. */
static bool is_report(const char *path) {
    static const char beginning[] = "{\n  \"version\": \"";
    char head[sizeof beginning] = "";
    FILE *file = fopen(path, "re");
    bool matches =
        file && fread(head, sizeof head - 1, 1, file) == 1 && strcmp(head, beginning) == 0;
    if (file)
        fclose(file);
    return matches;
}

static tgen_status check_path(const tgen_options *options, tgen_error *err) {
    const char *taken[] = {options->output, options->path, options->job, options->written_by};
    char path[2 * PATH_MAX];
    struct stat found;
    if (strcmp(options->report, "-") == 0)
        return tgen_refuse(err, "--report names a file; --json prints the report");
    if (ends_with(options->report, ".tgen.json"))
        return tgen_refuse(err, "--report %s: such names are kept for the records of outputs",
                           options->report);
    if (!resolve(options->report, path))
        return tgen_refuse(err, "--report %s: its folder: %s", options->report, strerror(errno));
    for (size_t i = 0; i < TGEN_COUNT_OF(taken); i++)
        if (collides(path, taken[i]))
            return tgen_refuse(err, "--report %s would overwrite %s", options->report, taken[i]);
    bool exists = stat(options->report, &found) == 0;
    if (exists && S_ISDIR(found.st_mode))
        return tgen_refuse(err, "--report %s is a folder", options->report);
    /* /dev/stderr may lead to a log, which is the user's own choice. */
    if (exists && S_ISREG(found.st_mode) && found.st_size > 0 &&
        strncmp(options->report, "/dev/std", strlen("/dev/std")) != 0 &&
        !is_report(options->report))
        return tgen_refuse(err,
                           "--report %s exists and is no report: remove it, or choose another name",
                           options->report);
    if (access(exists ? options->report : dirname(path), W_OK) != 0)
        return tgen_refuse(err, "--report %s: %s", options->report, strerror(errno));
    return TGEN_OK;
}

tgen_status tgen_report_check(const tgen_run *run, tgen_error *err) {
    if (!run->options->report)
        return TGEN_OK;
    return tgen_agree(run->comm, run->rank == 0 ? check_path(run->options, err) : TGEN_OK, err);
}

bool tgen_report_wanted(const tgen_run *run) { return run->options->json || run->options->report; }

bool tgen_report_covers(const tgen_run *run, tgen_status outcome) {
    return tgen_report_wanted(run) && outcome != TGEN_BAD_REQUEST && outcome != TGEN_SYSTEM_FAILED;
}

static json_t *describe_rank(const tgen_run *run, uint64_t bytes) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    json_t *device = run->context ? tgen_text_to_json(tgen_context_device(run->context)) : NULL;
    return json_pack("{si so so? s{so}}", "rank", run->rank, "host", tgen_text_to_json(host),
                     "device", device, "share", "bytes", tgen_count_to_json(bytes));
}

tgen_status tgen_report_create(const tgen_run *run, tgen_status outcome, uint64_t bytes,
                               json_t **report, tgen_error *err) {
    double seconds = tgen_seconds() - run->began;
    json_t *per_rank;
    *report = NULL;
    tgen_status status = tgen_gather_json(run->comm, describe_rank(run, bytes), &per_rank, err);
    if (status != TGEN_OK)
        return status;
    if (run->rank == 0)
        *report = json_pack("{ss si si sf so}", "version", tgen_version(), "status", (int)outcome,
                            "ranks", run->ranks, "seconds", seconds, "per_rank", per_rank);
    return tgen_agree(run->comm, run->rank == 0 && !*report ? tgen_no_memory(err) : TGEN_OK, err);
}

static json_t *describe_array(const tgen_array *array, const uint64_t *digest) {
    return json_pack("{ss so ss so so*}", "name", array->name, "shape",
                     tgen_counts_to_json(array->shape, array->ndim), "dtype", array->dtype->name,
                     "bytes", tgen_count_to_json(array->bytes), "digest",
                     digest ? tgen_digest_to_json(*digest) : NULL);
}

/* `digests` begins with that of the tensor's first array. */
static json_t *describe_tensor(const tgen_tensor *tensor, const uint64_t *digests) {
    json_t *arrays = json_array();
    uint64_t bytes = 0, digest = 0;
    for (int i = 0; i < tensor->array_count; i++) {
        const tgen_array *array = &tensor->arrays[i];
        json_array_append_new(arrays, describe_array(array, digests ? &digests[i] : NULL));
        bytes += array->bytes;
        if (digests)
            digest +=
                tensor->array_count == 1 ? digests[i] : tgen_digest_named(array->name, digests[i]);
    }
    return json_pack("{ss so ss so so* so}", "name", tensor->name, "dims",
                     tgen_counts_to_json(tensor->dims, tensor->ndim), "dtype", tensor->dtype->name,
                     "bytes", tgen_count_to_json(bytes), "digest",
                     digests ? tgen_digest_to_json(digest) : NULL, "arrays", arrays);
}

void tgen_report_add_tensors(json_t *report, const tgen_recipe *recipe, const uint64_t *digests) {
    if (!report)
        return;
    json_t *tensors = json_array();
    for (size_t i = 0, array = 0; i < recipe->tensor_count; i++) {
        const tgen_tensor *tensor = &recipe->tensors[i];
        json_array_append_new(tensors, describe_tensor(tensor, digests ? digests + array : NULL));
        array += (size_t)tensor->array_count;
    }
    json_object_set_new(report, "bytes", tgen_count_to_json(recipe->bytes));
    if (digests)
        json_object_set_new(report, "digest",
                            tgen_digest_to_json(tgen_digest_of_run(recipe, digests)));
    json_object_set_new(report, "tensors", tensors);
}

void tgen_report_add_output(json_t *report, const char *path, const tgen_format *format) {
    if (report && path)
        json_object_set_new(report, "file", tgen_text_to_json(path));
    if (report && format)
        json_object_set_new(report, "format", json_string(tgen_format_name(format)));
}

/* In the notation of --slice. */
static json_t *describe_box(int ndim, const tgen_box *box) {
    char text[TGEN_MAX_AXES * 42 + 1] = "";
    for (int axis = 0, used = 0; axis < ndim; axis++)
        used += snprintf(text + used, sizeof text - (size_t)used, "%s%" PRIu64 ":%" PRIu64,
                         axis ? "," : "", box->start[axis], box->start[axis] + box->count[axis]);
    return json_string(text);
}

void tgen_report_add_plan(json_t *report, const tgen_plan *plan) {
    if (!report)
        return;
    json_object_set_new(report, "plan", tgen_plan_to_json(plan));
    if (plan->turn_bytes || plan->array_count == 0)
        return;
    size_t largest = 0, row;
    for (size_t i = 1; i < plan->array_count; i++)
        if (plan->arrays[i]->bytes > plan->arrays[largest]->bytes)
            largest = i;
    const tgen_array *array = plan->arrays[largest];
    json_t *entry;
    json_array_foreach (json_object_get(report, "per_rank"), row, entry) {
        int rank = (int)json_integer_value(json_object_get(entry, "rank"));
        json_t *share = json_object_get(entry, "share"), *blocks = json_array();
        tgen_cursor cursor = tgen_cursor_at(plan, rank, largest);
        for (tgen_box box; tgen_cursor_next(&cursor, UINT64_MAX, &box);)
            json_array_append_new(blocks, describe_box(array->ndim, &box));
        json_object_set_new(share, "array", json_string(array->name));
        json_object_set_new(share, "blocks", blocks);
    }
}

static bool print_json(const json_t *report, FILE *stream) {
    return json_dumpf(report, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0 &&
           fputc('\n', stream) != EOF && fflush(stream) == 0;
}

static tgen_status deliver(const tgen_options *options, const json_t *report, tgen_error *err) {
    if (options->json && !print_json(report, stdout))
        return tgen_fail(err, "cannot write to standard output: %s", strerror(errno));
    if (!options->report)
        return TGEN_OK;
    FILE *file = fopen(options->report, "we");
    bool written = file && print_json(report, file);
    if ((file && fclose(file) != 0) || !written)
        return tgen_fail(err, "cannot write the report %s: %s", options->report, strerror(errno));
    return TGEN_OK;
}

tgen_status tgen_report_emit(const tgen_run *run, json_t *report, tgen_error *err) {
    tgen_status status = report ? deliver(run->options, report, err) : TGEN_OK;
    json_decref(report);
    return tgen_agree(run->comm, status, err);
}

tgen_status tgen_report_conclude(const tgen_run *run, json_t *report, tgen_status outcome,
                                 tgen_error *err) {
    if (report && outcome != TGEN_OK)
        json_object_set_new(report, "error", tgen_text_to_json(err->message));
    tgen_status status = tgen_report_emit(run, report, err);
    return status == TGEN_OK ? outcome : status;
}

void tgen_report_summary(const tgen_run *run, const char *verb, const char *what, uint64_t bytes,
                         uint64_t digest) {
    double seconds = tgen_seconds() - run->began;
    tgen_run_say(run, "%s %s: %s in %.2f s (%s/s) on %d rank%s, digest %s", verb, what,
                 tgen_text_of_size(bytes).text, seconds,
                 tgen_text_of_size((uint64_t)((double)bytes / seconds)).text, run->ranks,
                 run->ranks == 1 ? "" : "s", tgen_text_of_digest(digest).text);
}

tgen_status tgen_report_expect(const tgen_run *run, uint64_t digest, tgen_error *err) {
    const tgen_expected *expect = &run->options->expect;
    if (!expect->given || expect->value == digest)
        return TGEN_OK;
    tgen_error_set(err, "the digest is %s, but --expect says %s", tgen_text_of_digest(digest).text,
                   tgen_text_of_digest(expect->value).text);
    return TGEN_DATA_DIFFER;
}
