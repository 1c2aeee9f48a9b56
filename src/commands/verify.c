/* Makes a file's data again from the recipe in it, compares every byte, and repairs if asked to. */
#include "cli/commands.h"
#include "dataset/dataset.h"
#include "run/compare.h"
#include "run/ledger.h"
#include "run/report.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    tgen_run *run;
    const char *path;
    tgen_ledger ledger; /* held during a repair */
    tgen_file *file;
    const tgen_record *record;
    tgen_recipe *recipe;
    tgen_pipeline *pipeline;
    tgen_comparison comparison;
    tgen_writers writers;
    json_t *culprits;
    uint64_t *digests;
    uint64_t rank_bytes;
    bool compared, repaired;
} inquiry;

/* Keeps a job from writing or replacing the file meanwhile. Where no lock can be made, none can. */
static tgen_status lock(inquiry *check, tgen_error *err) {
    static const char partial[] = ".partial";
    char folder[PATH_MAX], output[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", check->path);
    snprintf(output, sizeof output, "%s", check->path);
    char *extension = strrchr(output, '.');
    if (extension && strcmp(extension, partial) == 0)
        *extension = '\0';
    return access(dirname(folder), W_OK) == 0 ? tgen_ledger_acquire(&check->ledger, output, err)
                                              : TGEN_OK;
}

static tgen_status check_presence(inquiry *check, tgen_error *err) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s.partial", check->path);
    if (access(check->path, F_OK) != 0 && access(partial, F_OK) == 0) {
        tgen_error_set(err, "%s is unfinished: there is only %s", check->path, partial);
        return TGEN_DATA_DIFFER;
    }
    return check->run->options->repair ? lock(check, err) : TGEN_OK;
}

static tgen_status load_recipe(inquiry *check, tgen_error *err) {
    const char *text = check->record->recipe;
    tgen_status status = tgen_recipe_load(text, strlen(text), &check->recipe, err);
    if (status == TGEN_OK && check->recipe->files)
        status = tgen_refuse(err, "its recipe is that of a set of files");
    for (size_t i = 0; status == TGEN_OK && i < check->recipe->tensor_count; i++)
        if (check->recipe->tensors[i].scale_pending)
            status = tgen_refuse(err, "its recipe leaves a tensor_scale open");
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", check->path);
    return status;
}

/* Agreed. */
static tgen_status open_file(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    bool repair = run->options->repair;
    tgen_io_options options = tgen_run_io_options(run, false);
    tgen_status status =
        tgen_agree(run->comm, run->rank == 0 ? check_presence(check, err) : TGEN_OK, err);
    if (status == TGEN_OK)
        status = tgen_file_open(check->path, repair ? TGEN_OPEN_REPAIR : TGEN_OPEN_READ, &options,
                                run->io_comm, &check->file, err);
    if (status != TGEN_OK)
        return status;
    check->record = tgen_file_record(check->file);
    status = tgen_agree(run->comm, load_recipe(check, err), err);
    if (status == TGEN_OK && !check->record->complete && !repair) {
        tgen_error_set(err, "%s is unfinished: run its command again with --resume", check->path);
        status = TGEN_DATA_DIFFER;
    }
    if (status == TGEN_OK && run->options->written_by)
        status = tgen_writers_load(&check->writers, run, check->recipe, check->record, err);
    if (status == TGEN_OK)
        status =
            tgen_file_attach(check->file, check->recipe->arrays, check->recipe->array_count, err);
    return status;
}

/* Agreed. */
static tgen_status equip(inquiry *check, tgen_error *err) {
    tgen_run *run = check->run;
    const tgen_recipe *recipe = check->recipe;
    tgen_run_expect(run, recipe->array_count, recipe->bytes);
    tgen_status status = tgen_run_open_device(run, TGEN_MAX_READERS, err);
    if (status != TGEN_OK)
        return status;
    check->comparison =
        (tgen_comparison){.file = check->file,
                          .arrays = recipe->arrays,
                          .array_count = recipe->array_count,
                          .comm = run->comm,
                          .readers = run->io_threads,
                          .writers = run->options->written_by ? &check->writers : NULL};
    check->pipeline = tgen_pipeline_create(run);
    check->digests = calloc(recipe->array_count, sizeof *check->digests);
    return tgen_agree(run->comm, check->pipeline && check->digests ? TGEN_OK : tgen_no_memory(err),
                      err);
}

/* Agreed. */
static tgen_status compare(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    tgen_plan plan = {.arrays = check->recipe->arrays,
                      .array_count = check->recipe->array_count,
                      .ranks = run->ranks,
                      .grid = run->options->grid,
                      .chunks = {.ndim = check->record->chunk_ndim}};
    memcpy(plan.chunks.along, check->record->chunks, sizeof plan.chunks.along);
    tgen_status status = tgen_plan_check(&plan, err);
    if (status == TGEN_OK)
        status = equip(check, err);
    if (status != TGEN_OK)
        return status;
    tgen_meter meter = tgen_meter_start("verifying", check->recipe->bytes, 0, tgen_run_speaks(run));
    tgen_task task = {.plan = &plan,
                      .sink = tgen_comparison_sink(&check->comparison),
                      .comm = run->comm,
                      .meter = &meter,
                      .digests = check->digests};
    status = tgen_pipeline_run(check->pipeline, &task, err);
    check->rank_bytes = task.bytes;
    if (status == TGEN_OK)
        status = tgen_comparison_pool(&check->comparison, err);
    check->compared = status == TGEN_OK;
    return status;
}

/* Collective. */
static void show_damage(inquiry *check) {
    const tgen_run *run = check->run;
    if (run->options->written_by)
        check->culprits =
            tgen_writers_list(&check->writers, run->comm, check->comparison.bad_elements);
    if (run->options->repair ? tgen_run_speaks(run) : run->rank == 0) {
        tgen_comparison_print(&check->comparison);
        tgen_writers_print(check->culprits);
    }
}

/* Damage to the data leaves the stored digest right. When both differ from what is made here, the
 * data may be the only good copy. */
static tgen_status check_recipe_is_trusty(const inquiry *check, tgen_error *err) {
    tgen_damage *const *damage = check->comparison.damage;
    for (size_t i = 0; damage && check->record->complete && i < check->recipe->array_count; i++) {
        if (damage[i] && check->digests[i] != check->record->digests[i]) {
            tgen_error_set(err,
                           "%s: neither the data of '%s' nor its stored digest fits the recipe, "
                           "so the recipe was altered or this device computes wrongly%s",
                           check->path, check->recipe->arrays[i]->name,
                           check->run->options->repair ? "; nothing was repaired" : "");
            return TGEN_DATA_DIFFER;
        }
    }
    return TGEN_OK;
}

/* Agreed. What is wrong with the file, if anything is. */
static tgen_status find_fault(const inquiry *check, uint64_t digest, tgen_error *err) {
    const tgen_record *record = check->record;
    uint64_t bad = check->comparison.bad_elements;
    if (bad > 0)
        tgen_error_set(err, "%s: %" PRIu64 " element%s from the recipe%s", check->path, bad,
                       bad == 1 ? " differs" : "s differ",
                       record->deflated ? "" : "; --repair rewrites what differs");
    else if (!record->complete || record->digest != digest ||
             memcmp(record->digests, check->digests, check->recipe->array_count * sizeof digest) !=
                 0)
        tgen_error_set(err, "%s: the data is right, but a stored digest is not", check->path);
    else
        return tgen_file_audit(check->file, err);
    return TGEN_DATA_DIFFER;
}

/* Agreed. */
static tgen_status repair(inquiry *check, uint64_t digest, tgen_error *err) {
    const tgen_run *run = check->run;
    tgen_comparison *comparison = &check->comparison;
    tgen_status status =
        tgen_comparison_repair(comparison, check->pipeline, tgen_run_speaks(run), err);
    if (status != TGEN_OK)
        return status;
    status = tgen_file_finish(check->file, check->digests, digest, err);
    status = tgen_agree_or_abort(run->comm, status, NULL, 0, err);
    tgen_allreduce(run->comm, &comparison->repaired_bytes, 1, MPI_SUM);
    check->repaired = status == TGEN_OK;
    if (check->repaired)
        tgen_run_say(run, "repaired %s: rewrote %s and the digests", check->path,
                     tgen_text_of_size(comparison->repaired_bytes).text);
    return status;
}

/* Agreed. */
static tgen_status judge(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    uint64_t digest = tgen_digest_of_run(check->recipe, check->digests);
    show_damage(check);
    tgen_status status = check_recipe_is_trusty(check, err);
    if (status == TGEN_OK)
        status = tgen_report_expect(run, digest, err);
    if (status != TGEN_OK)
        return status;
    status = find_fault(check, digest, err);
    if (run->options->repair && status == TGEN_DATA_DIFFER)
        status = repair(check, digest, err);
    else if (run->options->repair && status == TGEN_OK) /* opening may have mended the header */
        status = tgen_agree(run->comm, tgen_file_sync(check->file, err), err);
    if (status == TGEN_OK)
        tgen_report_summary(run, "verified", check->path, check->recipe->bytes, digest);
    return status;
}

/* Agreed. */
static tgen_status report(const inquiry *check, tgen_status outcome, tgen_error *err) {
    const tgen_comparison *comparison = &check->comparison;
    json_t *object;
    tgen_status status = tgen_report_create(check->run, outcome, check->rank_bytes, &object, err);
    if (status != TGEN_OK)
        return status;
    tgen_report_add_output(object, check->path, check->record ? check->record->format : NULL);
    if (check->recipe)
        tgen_report_add_tensors(object, check->recipe, check->compared ? check->digests : NULL);
    json_t *damage = json_array(), *mismatches = json_array();
    if (object && check->compared)
        tgen_comparison_describe(comparison, damage, mismatches);
    json_object_update_new(
        object,
        json_pack("{si so so so sb so sO*}", "resumed_bytes", 0, "bad_elements",
                  tgen_count_to_json(comparison->bad_elements), "damage", damage, "mismatches",
                  mismatches, "repaired", check->repaired, "repaired_bytes",
                  tgen_count_to_json(comparison->repaired_bytes), "written_by", check->culprits));
    return tgen_report_conclude(check->run, object, outcome, err);
}

static void put_away(inquiry *check, tgen_status outcome) {
    /* After a failed write, a collective close may never return. */
    if (check->file && outcome == TGEN_SYSTEM_FAILED && check->run->options->repair)
        tgen_world_spoil();
    else
        tgen_file_close(check->file);
    tgen_ledger_release(&check->ledger, true);
    tgen_pipeline_free(check->pipeline);
    tgen_comparison_free(&check->comparison);
    tgen_writers_free(&check->writers);
    tgen_recipe_free(check->recipe);
    json_decref(check->culprits);
    free(check->digests);
}

tgen_status tgen_verify(tgen_run *run, tgen_error *err) {
    if (tgen_dataset_found(run, run->options->path))
        return tgen_dataset_verify(run, err);
    inquiry check = {.run = run, .path = run->options->path};
    tgen_status status = open_file(&check, err);
    if (status == TGEN_OK)
        status = compare(&check, err);
    if (status == TGEN_OK)
        status = judge(&check, err);
    if (tgen_report_covers(run, status))
        status = report(&check, status, err);
    put_away(&check, status);
    return status;
}
