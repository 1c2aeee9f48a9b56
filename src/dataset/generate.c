/* The command `generate`, for a set of files. */
#include "dataset/account.h"
#include "dataset/dataset.h"
#include "dataset/forecast.h"
#include "dataset/member.h"
#include "dataset/site.h"
#include "dataset/sweep.h"
#include "run/report.h"

#include <stdlib.h>

static const uint64_t CHECKPOINT_BYTES_A_RANK = UINT64_C(1) << 30;

typedef struct {
    tgen_run *run;
    tgen_manifest wanted;
    tgen_maker maker;
    tgen_site site;

    const tgen_selection *todo; /* all files, or those that an earlier run left */
    tgen_share whole, mine;     /* of them */
} generation;

static tgen_status check_options(const tgen_run *run, tgen_error *err) {
    const tgen_options *options = run->options;
    if (!options->output && !options->digest_only && !options->dry_run)
        return tgen_refuse(err, "the job describes a set of files: name their folder with -o DIR, "
                                "or give --digest-only or --dry-run");
    tgen_status status = tgen_maker_check_options(options, err);
    if (status == TGEN_OK && options->output && run->rank == 0)
        status = tgen_site_inspect(options->output, err);
    return status;
}

static tgen_sweep plan_sweep(generation *job, const char *verb) {
    const tgen_run *run = job->run;
    uint64_t bytes = job->wanted.bytes;
    job->mine = tgen_share_of_rank(job->todo, &job->whole, run->rank, run->ranks);
    return (tgen_sweep){
        .run = run,
        .selection = job->todo,
        .share = job->mine,
        .self = &job->maker,
        .meter = tgen_meter_start(verb, bytes, bytes - job->whole.bytes, tgen_run_speaks(run))};
}

static tgen_status digest_files(generation *job, tgen_error *err) {
    tgen_sweep sweep = plan_sweep(job, "digesting");
    sweep.visit = tgen_maker_digest;
    tgen_status status = tgen_sweep_run(&sweep, err);
    job->wanted.digest = sweep.digest;
    job->wanted.complete = status == TGEN_OK;
    if (status == TGEN_OK && job->run->rank == 0 && !job->run->options->json)
        puts(tgen_text_of_digest(sweep.digest).text);
    return status == TGEN_OK ? tgen_report_expect(job->run, sweep.digest, err) : status;
}

/* A dataset that --expect rejects gets no manifest. */
static tgen_status write_files(generation *job, tgen_error *err) {
    const tgen_run *run = job->run;
    tgen_site *site = &job->site;
    tgen_status status = tgen_site_open(site, err);
    if (status != TGEN_OK)
        return status;
    job->todo = &site->left;
    if (job->wanted.complete) {
        job->whole = (tgen_share){0};
        return tgen_report_expect(run, job->wanted.digest, err);
    }
    if (run->options->resume)
        job->whole = tgen_share_whole(job->todo);
    if (job->whole.files < tgen_fileset_count(job->todo->files))
        tgen_run_say(run, "resuming %s: %s of %s is done", site->folder,
                     tgen_text_of_size(job->wanted.bytes - job->whole.bytes).text,
                     tgen_text_of_size(job->wanted.bytes).text);
    job->maker.folder = site->workplace;
    tgen_sweep sweep = plan_sweep(job, "writing");
    sweep.visit = tgen_maker_write;
    sweep.sync = tgen_maker_sync;
    sweep.site = site;
    sweep.checkpoint_bytes = run->options->checkpoint
                                 ? run->options->checkpoint
                                 : CHECKPOINT_BYTES_A_RANK * (uint64_t)run->ranks;
    status = tgen_sweep_run(&sweep, err);
    if (status != TGEN_OK)
        return status;
    job->wanted.digest = site->done_digest + sweep.digest;
    job->wanted.complete = true;
    status = tgen_report_expect(run, job->wanted.digest, err);
    return status == TGEN_OK ? tgen_site_finish(site, err) : status;
}

static tgen_status report_run(const generation *job, tgen_status outcome, tgen_error *err) {
    const tgen_run *run = job->run;
    json_t *report;
    tgen_status status = tgen_report_create(run, outcome, job->mine.bytes, &report, err);
    if (status != TGEN_OK)
        return status;
    tgen_account_add_set(report, run->options->output, &job->wanted);
    if (job->wanted.complete && job->whole.files == tgen_fileset_count(job->maker.files))
        tgen_account_add_tallies(report, &job->maker, run->comm);
    json_object_set_new(report, "resumed_bytes",
                        tgen_count_to_json(job->wanted.bytes - job->whole.bytes));
    tgen_account_add_shares(report, job->todo, &job->whole);
    return tgen_report_conclude(run, report, outcome, err);
}

static void tell_success(const generation *job) {
    const tgen_options *options = job->run->options;
    if (job->whole.files == 0)
        tgen_run_say(job->run, "%s is done already, digest %s", options->output,
                     tgen_text_of_digest(job->wanted.digest).text);
    else
        tgen_account_summary(job->run, options->digest_only ? "digested" : "wrote", options->output,
                             &job->wanted, &job->whole);
}

static tgen_status generate(generation *job, tgen_error *err) {
    tgen_run *run = job->run;
    const char *folder = run->options->output;
    job->site = (tgen_site){.run = run, .folder = folder, .wanted = &job->wanted};
    tgen_status status =
        tgen_maker_open(&job->maker, run, &job->wanted, folder, folder != NULL, err);
    if (status == TGEN_OK)
        status = folder ? write_files(job, err) : digest_files(job, err);
    if (status == TGEN_OK)
        tell_success(job);
    tgen_site_close(&job->site, status, err);
    if (tgen_report_covers(run, status))
        status = report_run(job, status, err);
    free(job->site.left.ranges);
    tgen_maker_close(&job->maker);
    return status;
}

tgen_status tgen_dataset_generate(tgen_run *run, const tgen_recipe *recipe, tgen_error *err) {
    tgen_status status = tgen_agree(run->comm, check_options(run, err), err);
    if (status != TGEN_OK)
        return status;
    tgen_file_range range;
    tgen_selection all = tgen_select_all(recipe->files, &range);
    generation job = {.run = run, .todo = &all, .whole = tgen_share_whole(&all)};
    job.wanted = (tgen_manifest){.recipe = (tgen_recipe *)recipe,
                                 .bytes = job.whole.bytes,
                                 .layout = tgen_run_io_options(run, false)};
    return run->options->dry_run ? tgen_dataset_forecast(run, &job.wanted, err)
                                 : generate(&job, err);
}
