/* What `generate` does for a set of files. */
#include "dataset/commit.h"
#include "dataset/dataset.h"
#include "dataset/forecast.h"
#include "dataset/report.h"
#include "dataset/sweep.h"
#include "run/report.h"
#include "run/route.h"

#include <stdlib.h>

typedef struct {
    tgen_target target;
    tgen_manifest wanted;
    tgen_member member;
    tgen_set_commit commit;
    tgen_range range;
    tgen_selection all;
    tgen_deal deal; /* of all files, or of those that an earlier run left */
} generation;

static tgen_status check_options(const tgen_target *target, tgen_error *err) {
    const tgen_run *run = target->run;
    if (!target->path && !run->options->digest_only && !run->options->dry_run)
        return tgen_refuse(err, "the job describes a set of files: name their folder with -o DIR, "
                                "or give --digest-only or --dry-run");
    tgen_status status = tgen_member_check_options(run->options, err);
    if (status != TGEN_OK || !target->path || run->rank != 0)
        return status;
    if (tgen_fileset_holds(target->recipe->files, tgen_report_name_in(run, target->path).text))
        return tgen_refuse(err, "--report %s has the name of one of the set's files",
                           run->options->report);
    return tgen_set_inspect(target->path, err);
}

static tgen_status prepare(tgen_target *target, tgen_error *err) {
    enum { SAMPLED = 1 << 16 };
    generation *job = (generation *)target;
    const tgen_run *run = target->run;
    job->all = tgen_select_all(target->recipe->files, &job->range);
    target->pieces = job->range.end;
    target->bytes =
        tgen_selection_bytes(&job->all, TGEN_ALL_FILES, SAMPLED); /* until they are added up */
    job->wanted =
        (tgen_manifest){target->recipe, .bytes = target->bytes, .layout = tgen_run_storage(run)};
    job->commit = (tgen_set_commit){run, target->path, &job->wanted, .member = &job->member};
    tgen_status status = tgen_agree(run->comm, check_options(target, err), err);
    return status == TGEN_OK
               ? tgen_agree(run->comm,
                            tgen_member_open(&job->member, run, &job->wanted, target->path, err),
                            err)
               : status;
}

static tgen_status forecast(tgen_target *target, int ranks, json_t *report, bool prints,
                            tgen_error *obstacle, tgen_error *err) {
    generation *job = (generation *)target;
    if (target->path && tgen_manifest_exists(target->path))
        tgen_error_set(obstacle, "'%s' holds a dataset already", target->path);
    tgen_deal deal = {&job->all, job->range.end, 0, ranks, !job->wanted.layout.deflate};
    return tgen_set_forecast(&job->member, &job->wanted, deal, report, prints, err);
}

static tgen_status lock(tgen_target *target, tgen_error *err) {
    return tgen_set_commit_lock(&((generation *)target)->commit, err);
}

static tgen_status open_set(tgen_target *target, tgen_error *err) {
    generation *job = (generation *)target;
    tgen_status status = tgen_route_choose_cache(
        target->run, &job->member.route, job->commit.checkpoint.path.text, target->bytes, err);
    if (status == TGEN_OK)
        status = tgen_set_commit_open(&job->commit, err);
    target->bytes = job->wanted.bytes;
    target->done = job->wanted.complete;
    target->digest = job->wanted.digest;
    target->resumed_bytes = target->done ? target->bytes : 0;
    return status;
}

/* Agreed. */
static tgen_status deal_files(generation *job, tgen_error *err) {
    tgen_target *target = &job->target;
    const tgen_selection *todo = target->path ? &job->commit.left : &job->all;
    tgen_deal deal = {todo, tgen_selection_count(todo, TGEN_ALL_FILES), target->bytes,
                      target->run->ranks, !job->wanted.layout.deflate};
    if (!target->path || deal.files < job->range.end) {
        tgen_status status = tgen_sweep_measure(target->run, todo, &deal.bytes, err);
        if (status != TGEN_OK)
            return status;
    }
    job->deal = deal;
    target->bytes = job->wanted.bytes = target->path ? target->bytes : deal.bytes;
    target->resumed_bytes = target->bytes - deal.bytes;
    target->files = deal.files;
    target->title = tgen_set_title(todo->files, deal.files, target->path);
    if (deal.files < job->range.end)
        tgen_run_say(target->run, "resuming %s: %s of %s is done", target->path,
                     tgen_text_of_size(target->resumed_bytes).text,
                     tgen_text_of_size(target->bytes).text);
    return TGEN_OK;
}

static tgen_status make(tgen_target *target, tgen_error *err) {
    generation *job = (generation *)target;
    tgen_member *member = &job->member;
    bool writes = target->path != NULL;
    tgen_status status = deal_files(job, err);
    if (status != TGEN_OK)
        return status;
    tgen_sweep sweep = {member,
                        job->deal.selection,
                        tgen_member_join(member, &job->deal),
                        tgen_meter_start(writes ? "writing" : "digesting", target->bytes,
                                         target->resumed_bytes, tgen_run_speaks(target->run)),
                        member,
                        writes ? tgen_member_write : tgen_member_digest,
                        .writes = writes,
                        .save = writes ? tgen_set_commit_save : NULL,
                        .saver = &job->commit};
    status = tgen_sweep_run(&sweep, err);
    target->rank_bytes = member->bytes;
    target->route = writes ? member->route : target->route;
    target->hints_taken = member->file.hints_taken;
    target->digest = job->wanted.digest = job->commit.done_digest + sweep.digest;
    job->wanted.complete = status == TGEN_OK;
    return status;
}

static tgen_status publish(tgen_target *target, tgen_error *err) {
    return tgen_set_commit_publish(&((generation *)target)->commit, err);
}

static void unlock(tgen_target *target, tgen_status outcome, tgen_error *err) {
    tgen_set_commit_close(&((generation *)target)->commit, outcome, err);
}

static void describe(tgen_target *target, json_t *report, tgen_status outcome) {
    (void)outcome;
    const generation *job = (generation *)target;
    tgen_set_report_add_set(report, target->path, &job->wanted);
    if (job->wanted.complete && job->deal.files == job->range.end)
        tgen_set_report_add_tallies(report, &job->member, target->run->comm);
    tgen_set_report_add_shares(report, &job->deal);
}

static void release(tgen_target *target, tgen_status outcome) {
    (void)outcome;
    generation *job = (generation *)target;
    free(job->commit.left.ranges.items);
    tgen_member_close(&job->member);
}

const tgen_generate_kind tgen_dataset_generate = {sizeof(generation), prepare, forecast, lock,
                                                  open_set,           make,    publish,  unlock,
                                                  describe,           release};
