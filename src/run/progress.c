#include "run/progress.h"

#include "library/context.h"
#include "run/report.h"

#include <stdlib.h>
#include <string.h>

static json_t *name_recipe(const tgen_output *output) {
    return tgen_digest_to_json(tgen_digest_bytes(output->recipe, strlen(output->recipe), 0));
}

static json_t *name_layout(const tgen_output *output) {
    const tgen_io_options *options = &output->options;
    return json_pack("{ss so so}", "format", tgen_format_name(output->format), "chunks",
                     tgen_counts_to_json(options->chunks, options->chunk_ndim), "align",
                     tgen_count_to_json(options->align));
}

static json_t *describe_progress(const tgen_progress *progress, bool aggregated) {
    json_t *digests = json_array();
    for (size_t i = 0; i <= progress->array; i++)
        json_array_append_new(digests, tgen_digest_to_json(progress->digests[i]));
    return json_pack("{so sO so sb}", "array", tgen_count_to_json(progress->array), "left",
                     progress->left, "digests", digests, "aggregated", aggregated);
}

json_t *tgen_progress_entry(const tgen_output *output, const tgen_progress *progress,
                            bool aggregated) {
    return json_pack("{so so so}", "recipe", name_recipe(output), "layout", name_layout(output),
                     "progress", progress ? describe_progress(progress, aggregated) : json_null());
}

/* Takes over `wanted`. */
static bool holds(const json_t *entry, const char *key, json_t *wanted) {
    bool same = json_equal(json_object_get(entry, key), wanted);
    json_decref(wanted);
    return same;
}

const char *tgen_progress_conflict(const json_t *entry, const tgen_output *output) {
    if (!holds(entry, "recipe", name_recipe(output)))
        return "another recipe";
    if (!holds(entry, "layout", name_layout(output)))
        return "another format, --chunks or --align";
    return NULL;
}

bool tgen_progress_is_begun(const json_t *entry) {
    return json_is_object(json_object_get(entry, "progress"));
}

bool tgen_progress_is_aggregated(const json_t *entry) {
    return json_is_true(json_object_get(json_object_get(entry, "progress"), "aggregated"));
}

bool tgen_progress_apply(const json_t *entry, tgen_plan *plan, uint64_t *digests) {
    const json_t *progress = json_object_get(entry, "progress");
    const json_t *done = json_object_get(progress, "digests");
    uint64_t array;
    if (!tgen_count_from_json(json_object_get(progress, "array"), &array) ||
        array >= plan->array_count || json_array_size(done) != array + 1)
        return false;
    for (size_t i = 0; i <= array; i++) {
        const char *hex = json_string_value(json_array_get(done, i));
        if (!hex)
            return false;
        digests[i] = strtoull(hex, NULL, 16);
    }
    plan->first = array;
    return tgen_plan_read_left(plan, json_object_get(progress, "left")) && plan->left.count > 0;
}
