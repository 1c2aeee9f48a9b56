#include "single/progress.h"

#include "library/context.h"
#include "recipe/recipe.h"

#include <string.h>

static json_t *name_recipe(const tgen_output *output) {
    return tgen_digest_to_json(tgen_digest_bytes(output->recipe, strlen(output->recipe), 0));
}

static json_t *name_layout(const tgen_output *output) {
    const tgen_storage *storage = &output->storage;
    return json_pack("{ss so so}", "format", output->format->name, "chunks",
                     tgen_counts_to_json(storage->chunks, storage->chunk_ndim), "align",
                     tgen_count_to_json(storage->align));
}

static json_t *list_sums(const uint64_t *sums, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, tgen_digest_to_json(sums[i]));
    return list;
}

/* Arrays that no rank has begun are left out. */
static json_t *describe_progress(const tgen_file *file, const tgen_progress *progress,
                                 uint64_t before, bool two_phase) {
    size_t count = file->layout.output.array_count;
    if (file->route.by_blocks)
        return json_pack("{so sO so sb}", "array", tgen_count_to_json(progress->array), "left",
                         progress->left, "digests",
                         list_sums(progress->sums.digests, tgen_min(progress->array + 1, count)),
                         "aggregated", two_phase);
    while (count > 0 && !progress->sums.digests[count - 1] && !progress->sums.crcs[count - 1])
        count--;
    return json_pack("{so so so sO so so}", "size", tgen_count_to_json(file->size), "unit",
                     tgen_count_to_json(file->shard_unit), "bytes",
                     tgen_count_to_json(before + progress->bytes), "left", progress->left,
                     "digests", list_sums(progress->sums.digests, count), "crcs",
                     list_sums(progress->sums.crcs, file->layout.has_array_crcs ? count : 0));
}

json_t *tgen_progress_entry(const tgen_file *file, const tgen_progress *progress, uint64_t before,
                            bool two_phase) {
    const tgen_output *output = &file->layout.output;
    return json_pack("{so sO* so so}", "recipe", name_recipe(output), "drafts",
                     progress ? file->drafts : NULL, "layout", name_layout(output), "progress",
                     progress ? describe_progress(file, progress, before, two_phase) : json_null());
}

json_t *tgen_progress_finished(const json_t *entry, const tgen_file *file, tgen_sums sums) {
    tgen_progress all = {0, json_array(), file->layout.output.source->bytes, sums};
    json_t *copy = json_deep_copy(entry);
    json_object_set_new(copy, "progress", describe_progress(file, &all, 0, false));
    json_decref(all.left);
    return copy;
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

static const json_t *detail(const json_t *entry, const char *key) {
    return json_object_get(json_object_get(entry, "progress"), key);
}

bool tgen_progress_is_begun(const json_t *entry) { return detail(entry, "left"); }

bool tgen_progress_is_by_blocks(const json_t *entry) { return detail(entry, "array"); }

bool tgen_progress_is_two_phase(const json_t *entry) {
    return json_is_true(detail(entry, "aggregated"));
}

json_t *tgen_progress_drafts(const json_t *entry) {
    return json_incref(json_object_get(entry, "drafts"));
}

static bool read_sums(const json_t *list, size_t most, uint64_t *sums) {
    bool valid = json_array_size(list) <= most;
    for (size_t i = 0; valid && i < json_array_size(list); i++)
        valid = tgen_digest_parse(json_string_value(json_array_get(list, i)), &sums[i]);
    return valid;
}

bool tgen_progress_apply(const json_t *entry, tgen_work *work, tgen_sums sums, uint64_t *bytes) {
    const json_t *progress = json_object_get(entry, "progress"), *left = detail(entry, "left");
    tgen_plan *plan = &work->plan;
    if (!read_sums(detail(entry, "digests"), plan->array_count, sums.digests) ||
        !read_sums(detail(entry, "crcs"), plan->array_count, sums.crcs))
        return false;
    if (work->layout)
        return (json_array_size(left) == 0 ||
                (holds(progress, "size", tgen_count_to_json(work->shards.size)) &&
                 holds(progress, "unit", tgen_count_to_json(work->shards.shard_unit)))) &&
               tgen_count_from_json(detail(entry, "bytes"), bytes) &&
               *bytes <= work->layout->output.source->bytes &&
               tgen_ranges_from_json(left, work->shards.size, &work->shards.left);
    uint64_t array, all = tgen_plan_bytes(plan);
    if (!tgen_count_from_json(detail(entry, "array"), &array))
        return false;
    plan->first = array;
    if (!tgen_plan_read_left(plan, left) || (array < plan->array_count && plan->left.count == 0))
        return false;
    *bytes = all - tgen_plan_bytes(plan);
    return true;
}
