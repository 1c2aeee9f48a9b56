/* The command `verify`, for a dataset. Repairing makes each bad file again, in a second sweep. */
#include "dataset/account.h"
#include "dataset/dataset.h"
#include "dataset/findings.h"
#include "dataset/folder.h"
#include "dataset/member.h"
#include "dataset/sweep.h"
#include "io/posix.h"
#include "run/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

typedef struct {
    tgen_run *run;
    const char *folder;
    tgen_manifest manifest;
    tgen_ledger ledger;
    json_t *writers_report; /* on rank 0, for --written-by */
    tgen_maker maker;

    tgen_file_range range;
    tgen_selection all;
    tgen_share whole, mine;

    uint64_t digest; /* that the recipe gives */
    tgen_findings findings;
    unsigned char *is_bad; /* a bit for each file of this rank's */
    uint64_t bad_bytes;    /* of those files */
    bool repaired;
} inquiry;

bool tgen_dataset_found(const tgen_run *run, const char *path) {
    uint64_t found = run->rank == 0 && *path && tgen_manifest_exists(path);
    tgen_allreduce(run->comm, &found, 1, MPI_MAX);
    return found;
}

static void condemn(inquiry *check, const tgen_member *member, tgen_file_fault fault,
                    const char *message, const tgen_comparison *comparison) {
    uint64_t bit = member->number - check->mine.window.begin;
    check->is_bad[bit / 8] |= 1U << bit % 8;
    check->bad_bytes += member->recipe->bytes;
    tgen_findings_add(&check->findings, member->number,
                      tgen_fileset_path(check->all.files, member->number).text, fault, message,
                      comparison);
}

/* TGEN_DATA_DIFFER where the file cannot be read as its recipe's. Elements that differ are noted.
 */
static tgen_status compare_file(inquiry *check, tgen_member *member, tgen_error *err) {
    tgen_comparison comparison = {.arrays = member->output.arrays,
                                  .array_count = member->output.array_count,
                                  .comm = MPI_COMM_SELF,
                                  .readers = check->run->io_threads};
    tgen_status status = tgen_file_open_bare(&member->output, &comparison.file, err);
    if (status == TGEN_OK)
        status = tgen_member_make(member, &check->maker, tgen_comparison_sink(&comparison), err);
    if (status == TGEN_OK)
        status = tgen_comparison_pool(&comparison, err);
    uint64_t bad = comparison.bad_elements;
    if (status == TGEN_OK && bad == 0)
        status = tgen_file_audit(comparison.file, err);
    if (status == TGEN_OK && bad > 0) {
        tgen_error_set(err, "%s: %" PRIu64 " element%s from the recipe", member->path.text, bad,
                       bad == 1 ? " differs" : "s differ");
        condemn(check, member, TGEN_FILE_ALTERED, err->message, &comparison);
    }
    tgen_file_close(comparison.file);
    tgen_comparison_free(&comparison);
    return status;
}

static tgen_status examine(inquiry *check, tgen_member *member, tgen_error *err) {
    const char *path = member->path.text;
    struct stat info = {.st_mode = S_IFREG}; /* opening will say what else is wrong */
    bool missing = stat(path, &info) != 0 && (errno == ENOENT || errno == ENOTDIR);
    tgen_status status = missing ? tgen_damaged(err, "%s: missing", path)
                         : !S_ISREG(info.st_mode)
                             ? tgen_damaged(err, "%s: not a regular file", path)
                             : compare_file(check, member, err);
    if (status != TGEN_DATA_DIFFER)
        return status;
    condemn(check, member, missing ? TGEN_FILE_MISSING : TGEN_FILE_DAMAGED, err->message, NULL);
    return tgen_member_make(member, &check->maker, (tgen_sink){0}, err);
}

static tgen_status verify_file(void *self, uint64_t number, uint64_t *digest, tgen_error *err) {
    inquiry *check = self;
    tgen_member member;
    tgen_status status = tgen_member_open(&member, &check->maker, number, err);
    if (status == TGEN_OK)
        status = examine(check, &member, err);
    *digest += member.digest;
    tgen_member_close(&member);
    return status;
}

static tgen_status repair_file(void *self, uint64_t number, uint64_t *digest, tgen_error *err) {
    inquiry *check = self;
    uint64_t bit = number - check->mine.window.begin;
    bool is_bad = check->is_bad[bit / 8] >> bit % 8 & 1;
    return is_bad ? tgen_maker_write(&check->maker, number, digest, err) : TGEN_OK;
}

static tgen_status sync_repairs(void *self, tgen_error *err) {
    return tgen_maker_sync(&((inquiry *)self)->maker, err);
}

static tgen_sweep plan_sweep(inquiry *check, const char *verb) {
    return (tgen_sweep){
        .run = check->run,
        .selection = &check->all,
        .share = check->mine,
        .self = check,
        .meter = tgen_meter_start(verb, check->whole.bytes, 0, tgen_run_speaks(check->run))};
}

static tgen_status read_writers_report(inquiry *check, tgen_error *err) {
    const char *path = check->run->options->written_by;
    json_error_t problem;
    json_t *report = check->writers_report = json_load_file(path, 0, &problem);
    if (!report)
        return tgen_refuse(err, "--written-by %s: %s", path, problem.text);
    const char *digest = json_string_value(json_object_get(report, "digest"));
    if (!json_object_get(report, "files") || json_object_get(report, "mismatches") ||
        !json_object_get(report, "file") || !digest ||
        strcmp(digest, tgen_text_of_digest(check->manifest.digest).text) != 0)
        return tgen_refuse(err, "--written-by %s: it is not the --report of the run that wrote %s",
                           path, check->folder);
    return TGEN_OK;
}

/* Agreed. */
static tgen_status open_dataset(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    if (strlen(check->folder) > TGEN_MAX_FOLDER_BYTES)
        return tgen_refuse(err, "the folder's path is over %d bytes long", TGEN_MAX_FOLDER_BYTES);
    tgen_status status = tgen_maker_check_options(run->options, err);
    if (status == TGEN_OK && run->options->repair)
        status = tgen_site_lock(run, check->folder, &check->ledger, err);
    if (status == TGEN_OK)
        status = tgen_manifest_fetch(check->folder, run->comm, &check->manifest, err);
    if (status == TGEN_OK && !(check->manifest.recipe && check->manifest.complete))
        status = tgen_damaged(err, "%s is unfinished: run its command again with --resume",
                              check->folder);
    if (status != TGEN_OK || !run->options->written_by)
        return status;
    return tgen_agree(run->comm, run->rank == 0 ? read_writers_report(check, err) : TGEN_OK, err);
}

/* Agreed. */
static tgen_status compare_files(inquiry *check, tgen_error *err) {
    tgen_run *run = check->run;
    tgen_status status =
        tgen_maker_open(&check->maker, run, &check->manifest, check->folder, TGEN_MAX_READERS, err);
    if (status != TGEN_OK)
        return status;
    check->all = tgen_select_all(check->manifest.recipe->files, &check->range);
    check->whole = tgen_share_whole(&check->all);
    check->mine = tgen_share_of_rank(&check->all, &check->whole, run->rank, run->ranks);
    check->is_bad = calloc(check->mine.files / 8 + 1, 1);
    status = tgen_agree(run->comm, check->is_bad ? TGEN_OK : tgen_no_memory(err), err);
    if (status != TGEN_OK)
        return status;
    tgen_sweep sweep = plan_sweep(check, "verifying");
    sweep.visit = verify_file;
    status = tgen_sweep_run(&sweep, err);
    check->digest = sweep.digest;
    tgen_allreduce(run->comm, &check->bad_bytes, 1, MPI_SUM);
    return status == TGEN_OK ? tgen_findings_pool(&check->findings, run->comm, err) : status;
}

static bool manifest_is_right(const inquiry *check) {
    return check->manifest.digest == check->digest && check->manifest.bytes == check->whole.bytes;
}

/* Agreed. What is wrong with the dataset, if anything is. */
static tgen_status find_fault(const inquiry *check, tgen_error *err) {
    const uint64_t *counts = check->findings.counts;
    if (tgen_findings_total(&check->findings) > 0)
        return tgen_damaged(err,
                            "%s: %" PRIu64 " missing, %" PRIu64 " short or damaged and %" PRIu64
                            " altered, of %" PRIu64 " files; --repair makes them again",
                            check->folder, counts[TGEN_FILE_MISSING], counts[TGEN_FILE_DAMAGED],
                            counts[TGEN_FILE_ALTERED], check->whole.files);
    if (!manifest_is_right(check))
        return tgen_damaged(err,
                            "%s: the files are right, but the manifest's digest or size is not",
                            check->folder);
    return tgen_folder_expect_folders(check->run, check->folder, check->all.files, err);
}

/* Agreed. */
static tgen_status repair(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    tgen_sweep sweep = plan_sweep(check, "repairing");
    sweep.visit = repair_file;
    sweep.sync = sync_repairs;
    tgen_status status = tgen_folder_prepare(run, check->folder, check->all.files, err);
    if (status == TGEN_OK)
        status = tgen_sweep_run(&sweep, err);
    bool restamps = status == TGEN_OK && !manifest_is_right(check);
    check->manifest.digest = check->digest;
    check->manifest.bytes = check->whole.bytes;
    if (restamps && run->rank == 0)
        status = tgen_manifest_store(check->folder, &check->manifest, err);
    status = tgen_agree(run->comm, status, err);
    check->repaired = status == TGEN_OK;
    if (check->repaired)
        tgen_run_say(run, "repaired %s: made %" PRIu64 " of its files again%s", check->folder,
                     tgen_findings_total(&check->findings), restamps ? ", and the manifest" : "");
    return status;
}

/* Agreed. Damage to the files leaves the manifest's digest right. When both differ from what is
 * made here, the files may be the only good copy. */
static tgen_status judge(inquiry *check, tgen_error *err) {
    const tgen_run *run = check->run;
    if (check->writers_report)
        tgen_findings_blame(&check->findings, check->writers_report);
    if (run->options->repair ? tgen_run_speaks(run) : run->rank == 0)
        tgen_findings_print(&check->findings);
    if (tgen_findings_total(&check->findings) > 0 && check->manifest.digest != check->digest)
        return tgen_damaged(err,
                            "%s: neither the files nor the manifest's digest fit its recipe, so "
                            "that was altered or this device computes wrongly%s",
                            check->folder, run->options->repair ? "; nothing was repaired" : "");
    tgen_status status = tgen_report_expect(run, check->digest, err);
    if (status != TGEN_OK)
        return status;
    status = find_fault(check, err);
    if (status == TGEN_DATA_DIFFER && run->options->repair)
        status = repair(check, err);
    if (status == TGEN_OK)
        tgen_account_summary(run, "verified", check->folder, &check->manifest, &check->whole);
    return status;
}

/* Agreed. */
static tgen_status report_run(const inquiry *check, tgen_status outcome, tgen_error *err) {
    json_t *report;
    tgen_status status = tgen_report_create(check->run, outcome, check->mine.bytes, &report, err);
    if (status != TGEN_OK)
        return status;
    if (check->manifest.recipe)
        tgen_account_add_set(report, check->folder, &check->manifest);
    tgen_findings_report(&check->findings, report);
    json_object_update_new(report,
                           json_pack("{si sb so}", "resumed_bytes", 0, "repaired", check->repaired,
                                     "repaired_bytes",
                                     tgen_count_to_json(check->repaired ? check->bad_bytes : 0)));
    return tgen_report_conclude(check->run, report, outcome, err);
}

tgen_status tgen_dataset_verify(tgen_run *run, tgen_error *err) {
    inquiry check = {.run = run, .folder = run->options->path};
    tgen_status status = open_dataset(&check, err);
    if (status == TGEN_OK)
        status = compare_files(&check, err);
    if (status == TGEN_OK)
        status = judge(&check, err);
    tgen_ledger_release(&check.ledger, true);
    if (tgen_report_covers(run, status))
        status = report_run(&check, status, err);
    json_decref(check.findings.files);
    json_decref(check.writers_report);
    free(check.is_bad);
    tgen_maker_close(&check.maker);
    tgen_manifest_free(&check.manifest);
    return status;
}
