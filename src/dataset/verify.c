/* What `verify` does for a dataset. Repairing makes each bad file again, and then reads it back. */
#include "dataset/commit.h"
#include "dataset/dataset.h"
#include "dataset/findings.h"
#include "dataset/folder.h"
#include "dataset/report.h"
#include "dataset/sweep.h"
#include "run/route.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    tgen_target target; /* its digest and bytes are those that the recipe gives */
    tgen_manifest manifest;
    tgen_checkpoint lock;
    json_t *writers_report; /* on rank 0, for --written-by */
    tgen_member member;
    tgen_comparison comparison;

    tgen_range range, window; /* all files, and this rank's */
    tgen_selection all;
    tgen_findings findings;
    tgen_ranges bad; /* of this rank's files */
} verification;

bool tgen_dataset_found(const tgen_run *run, const char *path) {
    return tgen_largest(run->comm, run->rank == 0 && *path && tgen_manifest_exists(path));
}

/* The first rank of a group speaks for it. */
static void note_bad_file(verification *check, const char *message) {
    const tgen_member *member = &check->member;
    tgen_file_fault fault = check->comparison.bad_elements              ? TGEN_FILE_ALTERED
                            : tgen_path_ends_with(message, ": missing") ? TGEN_FILE_MISSING
                                                                        : TGEN_FILE_DAMAGED;
    if (tgen_rank(member->comm) != 0)
        return;
    check->target.repaired_bytes += member->output.source->bytes;
    tgen_findings_add(&check->findings, member->number,
                      tgen_fileset_path(member->files, member->number).text, fault, message,
                      fault == TGEN_FILE_ALTERED ? &check->comparison : NULL);
}

static tgen_status verify_file(void *self, tgen_error *err) {
    verification *check = self;
    uint64_t number = check->member.number;
    tgen_status status = tgen_member_compare(&check->member, &check->comparison, err);
    if (status == TGEN_DATA_DIFFER) {
        note_bad_file(check, err->message);
        status = tgen_agree(check->member.comm,
                            tgen_ranges_add(&check->bad, (tgen_range){number, number + 1})
                                ? TGEN_OK
                                : tgen_no_memory(err),
                            err);
    }
    tgen_comparison_clear(&check->comparison);
    return status;
}

static tgen_status verify_or_queue_file(void *self, tgen_error *err) {
    tgen_member *member = &((verification *)self)->member;
    return tgen_member_can_queue(member) ? tgen_member_queue(member, err) : verify_file(self, err);
}

static tgen_status confirm_file(void *self, tgen_error *err) {
    verification *check = self;
    tgen_status status = tgen_member_compare(&check->member, &check->comparison, err);
    tgen_comparison_clear(&check->comparison);
    if (status == TGEN_DATA_DIFFER)
        tgen_error_prefix(err, "the repair did not hold");
    return status;
}

static tgen_sweep plan_sweep(verification *check, const tgen_selection *selection, const char *verb,
                             uint64_t bytes) {
    return (tgen_sweep){&check->member, selection, check->window,
                        tgen_meter_start(verb, bytes, 0, tgen_run_speaks(check->target.run)),
                        .self = check};
}

static tgen_status read_writers_report(verification *check, tgen_error *err) {
    const char *path = check->target.run->options->written_by;
    json_error_t problem;
    json_t *report = check->writers_report = json_load_file(path, 0, &problem);
    if (!report)
        return tgen_refuse(err, "--written-by %s: %s", path, problem.text);
    const char *digest = json_string_value(json_object_get(report, "digest"));
    if (!json_object_get(report, "files") || json_object_get(report, "mismatches") ||
        !json_object_get(report, "file") || !digest ||
        strcmp(digest, tgen_text_of_digest(check->manifest.digest).text) != 0)
        return tgen_refuse(err, "--written-by %s: it is not the --report of the run that wrote %s",
                           path, check->target.path);
    return TGEN_OK;
}

static tgen_status open_set(tgen_target *target, tgen_error *err) {
    verification *check = (verification *)target;
    const tgen_run *run = target->run;
    tgen_status status = tgen_member_check_options(run->options, err);
    if (status == TGEN_OK && run->options->repair)
        status = tgen_set_lock(run, target->path, &check->lock, err);
    if (status == TGEN_OK)
        status = tgen_manifest_fetch(target->path, run->comm, &check->manifest, err);
    if (status == TGEN_OK && !(check->manifest.recipe && check->manifest.complete))
        status = tgen_damaged(err, "%s is unfinished: run its command again with --resume",
                              target->path);
    if (status == TGEN_OK && run->options->written_by)
        status =
            tgen_agree(run->comm, run->rank == 0 ? read_writers_report(check, err) : TGEN_OK, err);
    if (status == TGEN_OK)
        status = tgen_agree(
            run->comm, tgen_member_open(&check->member, run, &check->manifest, target->path, err),
            err);
    if (status != TGEN_OK)
        return status;
    check->all = tgen_select_all(check->member.files, &check->range);
    check->comparison = (tgen_comparison){run, .file = &check->member.file};
    target->pieces = target->files = check->range.end;
    target->title = tgen_set_title(check->member.files, target->files, target->path);
    status = tgen_route_choose_cache(
        run, &check->member.route, tgen_path_in(target->path, TGEN_MANIFEST).text, UINT64_MAX, err);
    target->route = check->member.route;
    target->route.collective = false;
    return status == TGEN_OK ? tgen_sweep_measure(run, &check->all, &target->bytes, err) : status;
}

/* Agreed. Finds out what is wrong with the files that the queue has noted. */
static tgen_status examine_suspects(verification *check, tgen_error *err) {
    tgen_member *member = &check->member;
    tgen_queue *queue = member->queue;
    tgen_selection suspects = {member->files,
                               queue ? *tgen_queue_suspects(queue) : (tgen_ranges){0}};
    tgen_ranges large = check->bad;
    tgen_sweep sweep = plan_sweep(check, &suspects, NULL, 0);
    sweep.visit = verify_file;
    member->queue = NULL; /* a repair needs one that writes */
    check->bad = (tgen_ranges){0};
    tgen_status status = tgen_largest(member->run->comm, suspects.ranges.count)
                             ? tgen_sweep_run(&sweep, err)
                             : TGEN_OK;
    bool united = tgen_ranges_unite(&check->bad, &large);
    free(large.items);
    tgen_queue_free(queue);
    return status == TGEN_OK
               ? tgen_agree(member->run->comm, united ? TGEN_OK : tgen_no_memory(err), err)
               : status;
}

static tgen_status compare(tgen_target *target, bool prints, tgen_error *err) {
    verification *check = (verification *)target;
    const tgen_run *run = target->run;
    check->window =
        tgen_member_join(&check->member, &(tgen_deal){&check->all, target->files, target->bytes,
                                                      run->ranks, !check->manifest.layout.deflate});
    tgen_sweep sweep = plan_sweep(check, &check->all, "verifying", target->bytes);
    sweep.visit = verify_or_queue_file;
    tgen_status status = tgen_sweep_run(&sweep, err);
    target->digest = sweep.digest;
    target->rank_bytes = check->member.bytes;
    if (status == TGEN_OK)
        status = examine_suspects(check, err);
    target->repaired_bytes = tgen_total(run->comm, target->repaired_bytes);
    if (status == TGEN_OK)
        status = tgen_findings_pool(&check->findings, run->comm, err);
    if (status == TGEN_OK && check->writers_report)
        tgen_findings_blame(&check->findings, check->writers_report);
    if (status == TGEN_OK && prints)
        tgen_findings_print(&check->findings);
    return status;
}

static tgen_status trust_recipe(tgen_target *target, tgen_error *err) {
    const verification *check = (verification *)target;
    if (tgen_findings_total(&check->findings) > 0 && check->manifest.digest != target->digest)
        return tgen_damaged(err, "%s: neither the files nor the manifest's digest fit the recipe",
                            target->path);
    return TGEN_OK;
}

static bool manifest_is_right(const verification *check) {
    return check->manifest.digest == check->target.digest &&
           check->manifest.bytes == check->target.bytes;
}

static tgen_status judge(tgen_target *target, tgen_error *err) {
    const verification *check = (verification *)target;
    const uint64_t *counts = check->findings.counts;
    if (tgen_findings_total(&check->findings) > 0)
        return tgen_damaged(err,
                            "%s: %" PRIu64 " missing, %" PRIu64 " short or damaged and %" PRIu64
                            " altered, of %" PRIu64 " files; --repair makes them again",
                            target->path, counts[TGEN_FILE_MISSING], counts[TGEN_FILE_DAMAGED],
                            counts[TGEN_FILE_ALTERED], target->files);
    if (!manifest_is_right(check))
        return tgen_damaged(
            err, "%s: the files are right, but the manifest's digest or size is not", target->path);
    return tgen_folder_expect_folders(target->run, target->path, check->all.files, err);
}

static tgen_status repair(tgen_target *target, tgen_error *err) {
    verification *check = (verification *)target;
    const tgen_run *run = target->run;
    tgen_selection bad = {check->all.files, check->bad};
    tgen_sweep remaking = plan_sweep(check, &bad, "repairing", target->repaired_bytes);
    remaking.self = &check->member;
    remaking.visit = tgen_member_write;
    remaking.writes = true;
    tgen_status status = tgen_folder_prepare(run, target->path, bad.files, err);
    if (status == TGEN_OK)
        status = tgen_sweep_run(&remaking, err);
    tgen_sweep confirming = plan_sweep(check, &bad, "reading back", target->repaired_bytes);
    confirming.visit = confirm_file;
    if (status == TGEN_OK)
        status = tgen_sweep_run(&confirming, err);
    bool restamps = status == TGEN_OK && !manifest_is_right(check);
    check->manifest.digest = target->digest;
    check->manifest.bytes = target->bytes;
    if (restamps && run->rank == 0)
        status = tgen_manifest_store(target->path, &check->manifest, err);
    status = tgen_agree(run->comm, status, err);
    if (status == TGEN_OK)
        tgen_run_say(run, "repaired %s: made %" PRIu64 " of its files again%s", target->path,
                     tgen_findings_total(&check->findings), restamps ? ", and the manifest" : "");
    return status;
}

static void describe(tgen_target *target, json_t *report) {
    const verification *check = (verification *)target;
    if (check->manifest.recipe)
        tgen_set_report_add_set(report, target->path, &check->manifest);
    tgen_findings_report(&check->findings, report);
}

static void release(tgen_target *target) {
    verification *check = (verification *)target;
    tgen_checkpoint_release(&check->lock, true);
    json_decref(check->findings.files);
    json_decref(check->writers_report);
    free(check->bad.items);
    tgen_comparison_free(&check->comparison);
    tgen_member_close(&check->member);
    tgen_manifest_free(&check->manifest);
}

const tgen_verify_kind tgen_dataset_verify = {
    sizeof(verification), open_set, compare, trust_recipe, judge, repair, describe, release};
