#include "io/output/checkpoint.h"
#include "io/output/publish.h"
#include "run/repair.h"
#include "run/report.h"
#include "run/route.h"
#include "single/progress.h"
#include "single/single.h"
#include "single/writers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    tgen_target target;
    tgen_checkpoint lock; /* held during a repair */
    tgen_file file;
    tgen_comparison comparison;
    tgen_writers writers;
    json_t *culprits;
    bool compared;
} verification;

/* The lock keeps a job from writing or replacing the file meanwhile. Where none can be made, no job
 * can either. */
static tgen_status check_presence(verification *check, tgen_error *err) {
    const char *path = check->target.path;
    tgen_path partial = tgen_output_partial(path), output = tgen_path_beside(path, "");
    tgen_entry entry;
    tgen_status status = tgen_path_find(path, &entry, err);
    if (status == TGEN_OK && entry.kind == TGEN_MISSING && tgen_path_exists(partial.text) &&
        strcmp(partial.text, output.text) != 0)
        return tgen_damaged(err, "%s is unfinished: there is only %s", path, partial.text);
    if (tgen_path_ends_with(output.text, TGEN_PARTIAL))
        *strrchr(output.text, '.') = '\0';
    if (status == TGEN_OK && entry.kind == TGEN_FOLDER)
        status = tgen_report_check_outside(check->target.run, path, err);
    bool locks =
        check->target.run->options->repair && access(tgen_path_parent(path).text, W_OK) == 0;
    return status == TGEN_OK && locks ? tgen_checkpoint_acquire(&check->lock, output.text, err)
                                      : status;
}

/* Agreed. Even the record comes from the storage. */
static tgen_status open_file(const tgen_run *run, tgen_file *file, bool tolerant, tgen_error *err) {
    const char *path = run->options->path;
    *file = (tgen_file){.comm = run->io_comm,
                        .path = path,
                        .route = tgen_route_plain(run, path),
                        .tolerant = tolerant};
    file->route.uncached = run->options->direct != TGEN_OFF;
    tgen_status status = tgen_file_open(file, err);
    if (status != TGEN_OK)
        return status;
    if (!file->record.complete && !tolerant)
        return tgen_damaged(err, "%s is unfinished: run its command again with --resume", path);
    status = tgen_file_attach(file, TGEN_READ, err);
    if (status != TGEN_OK)
        return status;
    tgen_route_choose_reads(run, file);
    file->route.uncached = false;
    status = tgen_agree(run->comm, tgen_file_rest(file, err), err);
    return status == TGEN_OK
               ? tgen_route_choose_cache(run, &file->route, tgen_file_part_path(file, 0).text,
                                         UINT64_MAX, err)
               : status;
}

static tgen_status open_output(tgen_target *target, tgen_error *err) {
    verification *check = (verification *)target;
    const tgen_run *run = target->run;
    tgen_file *file = &check->file;
    tgen_status status =
        tgen_agree(run->comm, run->rank == 0 ? check_presence(check, err) : TGEN_OK, err);
    if (status == TGEN_OK)
        status = open_file(run, file, run->options->repair, err);
    const tgen_recipe *recipe = target->recipe = file->recipe;
    if (status != TGEN_OK)
        return status;
    if (run->options->repair && file->layout.found.deflate)
        return tgen_refuse(err, "%s: a deflated file cannot be resumed or repaired: make it again",
                           file->path);
    target->pieces = recipe->array_count;
    target->bytes = recipe->bytes;
    target->title = tgen_path_of("%s", target->path);
    target->route = file->route;
    check->comparison = (tgen_comparison){run, file, .maps = run->options->repair};
    tgen_plan plan = {recipe->arrays, recipe->array_count, run->ranks, .grid = run->options->grid};
    status = tgen_sums_create(&check->comparison.sums, recipe->array_count)
                 ? tgen_plan_check(&plan, err)
                 : tgen_no_memory(err);
    status = tgen_agree(run->comm, status, err);
    if (status != TGEN_OK || !run->options->written_by)
        return status;
    check->comparison.blame = tgen_writers_blame(&check->writers);
    return tgen_writers_load(&check->writers, run, file, err);
}

static tgen_status compare(tgen_target *target, bool prints, tgen_error *err) {
    verification *check = (verification *)target;
    const tgen_run *run = target->run;
    tgen_comparison *comparison = &check->comparison;
    tgen_meter meter = tgen_meter_start("verifying", target->bytes, 0, tgen_run_speaks(run));
    tgen_status status = tgen_compare(comparison, &run->options->grid, &meter, err);
    target->rank_bytes = comparison->bytes;
    if (status != TGEN_OK)
        return status;
    check->compared = true;
    target->digest = tgen_recipe_digest(target->recipe, comparison->sums.digests);
    if (run->options->written_by)
        check->culprits = tgen_writers_list(&check->writers, run->comm, comparison->bad_elements);
    if (prints) {
        tgen_comparison_print(comparison);
        tgen_writers_print(check->culprits);
    }
    return TGEN_OK;
}

static tgen_status trust_recipe(tgen_target *target, tgen_error *err) {
    const verification *check = (verification *)target;
    const tgen_comparison *comparison = &check->comparison;
    const tgen_record *record = &check->file.record;
    for (size_t i = 0; comparison->damage && record->complete && i < target->recipe->array_count;
         i++)
        if (comparison->damage[i] && comparison->sums.digests[i] != record->digests[i])
            return tgen_damaged(
                err, "%s: neither the data of '%s' nor its stored digest fits the recipe",
                target->path, target->recipe->arrays[i]->name);
    return TGEN_OK;
}

static tgen_status find_fault(const tgen_comparison *comparison, uint64_t digest, tgen_error *err) {
    const tgen_file *file = comparison->file;
    const tgen_record *record = &file->record;
    bool has_digests = record->complete && record->digest == digest &&
                       memcmp(record->digests, comparison->sums.digests,
                              record->digest_count * sizeof digest) == 0;
    if (!has_digests && comparison->bad_elements == 0)
        return tgen_damaged(err, "%s: the data is right, but a stored digest is not", file->path);
    return tgen_comparison_verdict(comparison, err);
}

static tgen_status judge(tgen_target *target, tgen_error *err) {
    const verification *check = (verification *)target;
    tgen_status status = find_fault(&check->comparison, target->digest, err);
    if (status != TGEN_OK && !check->file.layout.found.deflate) {
        tgen_error cause = *err;
        tgen_error_set(err, "%s; --repair rewrites what differs", cause.message);
    }
    return status;
}

/* Agreed. Opens the file anew, as the next `verify` will, and compares all that a repair wrote. */
static tgen_status confirm(verification *check, tgen_ranges touched, tgen_error *err) {
    const tgen_run *run = check->target.run;
    tgen_file file;
    tgen_comparison again = {run, &file, .sums = check->comparison.sums};
    tgen_status status = open_file(run, &file, false, err);
    if (status == TGEN_OK)
        status = tgen_compare_ranges(&again, touched, err);
    else
        free(touched.items);
    if (status == TGEN_OK)
        status = find_fault(&again, check->target.digest, err);
    if (status == TGEN_DATA_DIFFER)
        tgen_error_prefix(err, "the repair did not hold");
    tgen_comparison_free(&again);
    tgen_file_close(&file);
    return status;
}

static tgen_status repair(tgen_target *target, tgen_error *err) {
    verification *check = (verification *)target;
    tgen_comparison *comparison = &check->comparison;
    tgen_ranges touched = {0};
    tgen_status status =
        target->run->options->force ? TGEN_OK : tgen_repair_check_ownership(comparison, err);
    if (status == TGEN_OK)
        status = tgen_repair(comparison, &touched, err);
    if (status != TGEN_OK) {
        free(touched.items);
        return status;
    }
    status = confirm(check, touched, err);
    if (status == TGEN_OK && check->lock.entry &&
        tgen_path_ends_with(tgen_path_beside(target->path, "").text, TGEN_PARTIAL))
        status = tgen_checkpoint_save(
            &check->lock, tgen_progress_finished(check->lock.entry, &check->file, comparison->sums),
            err);
    status = tgen_agree(target->run->comm, status, err);
    target->repaired_bytes = comparison->bad_other_bytes;
    for (size_t i = 0; comparison->damage && i < target->recipe->array_count; i++)
        if (comparison->damage[i])
            target->repaired_bytes +=
                comparison->damage[i]->elements * target->recipe->arrays[i]->item_bytes;
    if (status == TGEN_OK)
        tgen_run_say(target->run, "repaired %s: rewrote %s and the digests", target->path,
                     tgen_text_of_size(target->repaired_bytes).text);
    return status;
}

static void describe(tgen_target *target, json_t *report) {
    const verification *check = (verification *)target;
    const tgen_comparison *comparison = &check->comparison;
    tgen_report_add_output(report, target->path, check->file.record.format);
    if (target->recipe)
        tgen_report_add_tensors(report, target->recipe,
                                check->compared ? comparison->sums.digests : NULL);
    json_t *damage = json_array(), *mismatches = json_array();
    if (check->compared)
        tgen_comparison_describe(comparison, damage, mismatches);
    json_object_update_new(report,
                           json_pack("{so so so sO*}", "bad_elements",
                                     tgen_count_to_json(comparison->bad_elements), "damage", damage,
                                     "mismatches", mismatches, "written_by", check->culprits));
}

static void release(tgen_target *target) {
    verification *check = (verification *)target;
    free(check->comparison.sums.digests);
    tgen_comparison_free(&check->comparison);
    tgen_writers_free(&check->writers);
    tgen_file_close(&check->file);
    tgen_checkpoint_release(&check->lock, true);
    json_decref(check->culprits);
}

const tgen_verify_kind tgen_single_verify = {
    sizeof(verification), open_output, compare, trust_recipe, judge, repair, describe, release};
