/* Makes a recipe's tensors: into a file, onto standard output, or only for their digest. */
#include "commands/generate.h"

#include "cli/commands.h"
#include "dataset/dataset.h"
#include "run/report.h"
#include "run/stop.h"
#include "run/store.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tgen_run *run;
    tgen_recipe *recipe;
    char *recipe_text;
    tgen_plan plan;
    tgen_store store; /* unused unless there is an output */
    tgen_pipeline *pipeline;
    uint64_t *digests;
    uint64_t rank_bytes; /* that this rank has made */
} generation;

static tgen_status check_digest_only(const tgen_options *options, tgen_error *err) {
    const char *unwanted = options->output        ? "-o"
                           : options->resume      ? "--resume"
                           : options->checkpoint  ? "--checkpoint"
                           : options->chunks.ndim ? "--chunks"
                           : options->deflate     ? "--deflate"
                           : options->align       ? "--align"
                                                  : NULL;
    if (unwanted)
        return tgen_refuse(err, "--digest-only stores nothing, so it cannot go with %s", unwanted);
    return TGEN_OK;
}

static tgen_status check_options(const tgen_options *options, tgen_error *err) {
    bool streams = options->output && strcmp(options->output, "-") == 0;
    if (!options->job && !options->like && json_object_size(options->flags) == 0)
        return tgen_refuse(err, "say what to make, with --dims or --job; --help has examples");
    if (options->ranks && !options->dry_run)
        return tgen_refuse(err, "--ranks is for --dry-run; srun or mpirun starts real ranks");
    if (options->digest_only)
        return check_digest_only(options, err);
    if (streams && options->json && !options->dry_run)
        return tgen_refuse(err, "-o - and --json both need standard output: use --report FILE");
    if (streams && options->resume)
        return tgen_refuse(err, "--resume needs a file, and cannot go with -o -");
    if (options->deflate && options->resume)
        return tgen_refuse(err, "a deflated file cannot be resumed: drop --resume or --deflate");
    if (options->deflate && options->aggregate == TGEN_AGGREGATE_OFF)
        return tgen_refuse(err, "--deflate needs two-phase writes: drop --aggregate off");
    return TGEN_OK;
}

/* Agreed. */
static tgen_status put_recipe_in_output(generation *job, tgen_error *err) {
    free(job->recipe_text);
    job->store.output.recipe = job->recipe_text = tgen_recipe_json(job->recipe);
    return tgen_agree(job->run->comm, job->recipe_text ? TGEN_OK : tgen_no_memory(err), err);
}

/* Agreed. */
static tgen_status describe_output(generation *job, uint64_t *file_bytes, tgen_error *err) {
    const tgen_options *options = job->run->options;
    tgen_output *output = &job->store.output;
    *output = (tgen_output){
        .path = options->output,
        .arrays = job->recipe->arrays,
        .array_count = job->recipe->array_count,
        .options = tgen_run_io_options(job->run, tgen_plan_is_interleaved(&job->plan))};
    tgen_status status = tgen_format_choose(options->format, output->path, &output->format, err);
    if (status == TGEN_OK)
        status = put_recipe_in_output(job, err);
    return status == TGEN_OK ? tgen_output_check(output, file_bytes, err) : status;
}

/* Agreed. */
static tgen_status equip(generation *job, tgen_error *err) {
    tgen_run *run = job->run;
    tgen_run_expect(run, job->recipe->array_count, job->recipe->bytes);
    tgen_status status = tgen_run_open_device(run, run->options->output ? 1 : 0, err);
    if (status != TGEN_OK)
        return status;
    job->pipeline = tgen_pipeline_create(run);
    job->digests = calloc(job->recipe->array_count, sizeof *job->digests);
    status =
        tgen_agree(run->comm, job->pipeline && job->digests ? TGEN_OK : tgen_no_memory(err), err);
    return status == TGEN_OK ? tgen_run_settle_scales(run, job->recipe, err) : status;
}

static uint64_t resumed_bytes(const generation *job) {
    return job->recipe->bytes - tgen_plan_bytes(&job->plan);
}

/* Agreed. */
static tgen_status make(generation *job, tgen_sink sink, const char *verb, tgen_error *err) {
    tgen_meter meter =
        tgen_meter_start(verb, job->recipe->bytes, resumed_bytes(job), tgen_run_speaks(job->run));
    tgen_task task = {.plan = &job->plan,
                      .sink = sink,
                      .comm = job->run->comm,
                      .meter = &meter,
                      .digests = job->digests};
    tgen_status status = tgen_pipeline_run(job->pipeline, &task, err);
    job->rank_bytes = task.bytes;
    return status;
}

/* Agreed. */
static tgen_status make_digest(generation *job, tgen_error *err) {
    const tgen_run *run = job->run;
    tgen_status status = equip(job, err);
    if (status == TGEN_OK)
        status = make(job, (tgen_sink){0}, "digesting", err);
    if (status != TGEN_OK)
        return status;
    uint64_t digest = tgen_digest_of_run(job->recipe, job->digests);
    if (run->rank == 0 && !run->options->json)
        puts(tgen_text_of_digest(digest).text);
    return tgen_report_expect(run, digest, err);
}

/* Agreed. An output that --expect rejects does not get its final name. */
static tgen_status fill_store(generation *job, tgen_error *err) {
    tgen_store *store = &job->store;
    store->digests = job->digests;
    if (tgen_output_is_sequential(&store->output)) {
        job->plan.turn_bytes = tgen_pipeline_slab_bytes(job->pipeline);
        tgen_allreduce(job->run->comm, &job->plan.turn_bytes, 1, MPI_MIN);
    }
    tgen_status status = put_recipe_in_output(job, err); /* now that its scales are settled */
    if (status == TGEN_OK)
        status = tgen_store_open(store, err);
    if (status == TGEN_OK && store->file && resumed_bytes(job) > 0)
        tgen_run_say(job->run, "resuming %s: %s of %s is done", store->partial,
                     tgen_text_of_size(resumed_bytes(job)).text,
                     tgen_text_of_size(job->recipe->bytes).text);
    if (status == TGEN_OK)
        status = make(job, tgen_store_sink(store), "writing", err);
    if (status != TGEN_OK)
        return status;
    uint64_t digest = tgen_digest_of_run(job->recipe, job->digests);
    status = tgen_store_finish(store, digest, err);
    if (status == TGEN_OK)
        status = tgen_report_expect(job->run, digest, err);
    return status == TGEN_OK ? tgen_store_publish(store, err) : status;
}

/* Agreed. */
static tgen_status make_output(generation *job, tgen_error *err) {
    if (strcmp(job->run->options->output, "-") == 0)
        tgen_stop_release();
    tgen_status status = tgen_store_lock(&job->store, err);
    if (status == TGEN_OK)
        status = equip(job, err);
    if (status == TGEN_OK)
        status = fill_store(job, err);
    tgen_store_close(&job->store, status, err);
    return status;
}

static void summarize(const generation *job) {
    const tgen_recipe *recipe = job->recipe;
    const char *output = job->run->options->output;
    uint64_t digest = tgen_digest_of_run(recipe, job->digests), made = tgen_plan_bytes(&job->plan);
    if (!output)
        tgen_report_summary(job->run, "digested",
                            recipe->tensor_count == 1 ? recipe->tensors[0].name : "all tensors",
                            made, digest);
    else if (job->plan.first == job->plan.array_count)
        tgen_run_say(job->run, "%s is done already, digest %s", output,
                     tgen_text_of_digest(digest).text);
    else
        tgen_report_summary(job->run, "wrote",
                            strcmp(output, "-") == 0 ? "standard output" : output, made, digest);
}

/* Agreed. A run that was stopped has no digests. */
static tgen_status report(const generation *job, tgen_status outcome, tgen_error *err) {
    const tgen_output *output = &job->store.output;
    json_t *object;
    tgen_status status = tgen_report_create(job->run, outcome, job->rank_bytes, &object, err);
    if (status != TGEN_OK)
        return status;
    tgen_report_add_output(object, output->path, output->format);
    json_object_set_new(object, "resumed_bytes", tgen_count_to_json(resumed_bytes(job)));
    tgen_report_add_tensors(object, job->recipe, outcome == TGEN_STOPPED ? NULL : job->digests);
    tgen_report_add_plan(object, &job->plan);
    return tgen_report_conclude(job->run, object, outcome, err);
}

static tgen_status generate(generation *job, tgen_error *err) {
    const tgen_run *run = job->run;
    const tgen_options *options = run->options;
    if (!options->output && !options->digest_only && !options->dry_run)
        return tgen_refuse(err, "name an output with -o FILE, or give --digest-only or --dry-run");
    job->plan = (tgen_plan){.arrays = job->recipe->arrays,
                            .array_count = job->recipe->array_count,
                            .ranks = options->ranks ? (int)options->ranks : run->ranks,
                            .grid = options->grid,
                            .chunks = options->chunks};
    job->store = (tgen_store){.run = run, .plan = &job->plan};
    uint64_t file_bytes = 0;
    tgen_status status = tgen_plan_check(&job->plan, err);
    if (status == TGEN_OK && options->output)
        status = describe_output(job, &file_bytes, err);
    if (status != TGEN_OK)
        return status;
    if (options->dry_run)
        return tgen_dry_run(run, job->recipe, &job->plan,
                            options->output ? &job->store.output : NULL, file_bytes, err);

    status = options->output ? make_output(job, err) : make_digest(job, err);
    if (status == TGEN_OK)
        summarize(job);
    return tgen_report_covers(run, status) ? report(job, status, err) : status;
}

tgen_status tgen_generate(tgen_run *run, tgen_error *err) {
    generation job = {.run = run};
    tgen_status status = check_options(run->options, err);
    if (status == TGEN_OK)
        status = tgen_run_build_recipe(run, &job.recipe, err);
    if (status == TGEN_OK)
        status =
            job.recipe->files ? tgen_dataset_generate(run, job.recipe, err) : generate(&job, err);
    tgen_pipeline_free(job.pipeline);
    free(job.plan.left.items);
    free(job.digests);
    free(job.recipe_text);
    tgen_recipe_free(job.recipe);
    return status;
}
