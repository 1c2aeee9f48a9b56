#include "dataset/site.h"

#include "base/text.h"
#include "dataset/folder.h"
#include "io/posix.h"
#include "io/record.h"
#include "run/report.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ANNEX ".tgen-new"

static tgen_status agree(const tgen_site *site, tgen_status status, tgen_error *err) {
    return tgen_agree(site->run->comm, status, err);
}

static bool leads(const tgen_site *site) { return site->run->rank == 0; }

/* The folder itself or, where it is yet to be made, its parent. */
static tgen_path nearest_folder(const char *folder) {
    tgen_path copy, nearest;
    snprintf(copy.text, sizeof copy.text, "%s", folder);
    snprintf(nearest.text, sizeof nearest.text, "%s",
             tgen_path_exists(folder) ? folder : dirname(copy.text));
    return nearest;
}

tgen_status tgen_site_inspect(const char *folder, tgen_error *err) {
    if (strcmp(folder, "-") == 0 || !*folder)
        return tgen_refuse(err, "the job describes a set of files: -o must name a folder");
    if (strlen(folder) > TGEN_MAX_FOLDER_BYTES)
        return tgen_refuse(err, "a dataset's folder may have a path of at most %d bytes",
                           TGEN_MAX_FOLDER_BYTES);
    const tgen_format *format;
    if (folder[strlen(folder) - 1] != '/' && !tgen_path_exists(folder) &&
        tgen_format_choose(NULL, folder, &format, NULL) == TGEN_OK)
        return tgen_refuse(err,
                           "'%s' looks like a file, but the job describes a set of files: name a "
                           "folder, ending it in '/' if need be, and give --format %s",
                           folder, tgen_format_name(format));
    tgen_path nearest = nearest_folder(folder);
    struct stat info;
    if (stat(nearest.text, &info) != 0 && errno == ENOENT)
        return tgen_refuse(err, "cannot write '%s': the folder '%s' does not exist", folder,
                           nearest.text);
    if (stat(nearest.text, &info) == 0 && !S_ISDIR(info.st_mode))
        return tgen_refuse(err, "'%s' is not a folder, and the job describes a set of files",
                           nearest.text);
    if (access(nearest.text, W_OK | X_OK) != 0)
        return tgen_refuse(err, "cannot write in the folder '%s': %s", nearest.text,
                           strerror(errno));
    return TGEN_OK;
}

bool tgen_site_free_bytes(const char *folder, uint64_t *bytes) {
    struct statvfs info;
    if (statvfs(nearest_folder(folder).text, &info) != 0 || info.f_blocks == 0)
        return false;
    *bytes = (uint64_t)info.f_bavail * info.f_frsize;
    return true;
}

/* The lock lies inside the folder, which may be a mount point. */
tgen_status tgen_site_lock(const tgen_run *run, const char *folder, tgen_ledger *ledger,
                           tgen_error *err) {
    tgen_path manifest = tgen_path_in(folder, TGEN_MANIFEST, "");
    tgen_status status = run->rank == 0 ? tgen_ledger_acquire(ledger, manifest.text, err) : TGEN_OK;
    return tgen_agree(run->comm, status, err);
}

static tgen_status make_folder(tgen_site *site, tgen_error *err) {
    tgen_status status = tgen_site_inspect(site->folder, err);
    if (status != TGEN_OK)
        return status;
    site->made_folder = mkdir(site->folder, 0777) == 0;
    if (!site->made_folder && errno != EEXIST)
        return tgen_fail(err, "cannot make the folder '%s': %s", site->folder, strerror(errno));
    struct stat info;
    if (lstat(site->annex.text, &info) == 0 && !S_ISDIR(info.st_mode))
        return tgen_refuse(err, "'%s' is in the way, and is not tgen-mpi's", site->annex.text);
    return TGEN_OK;
}

static tgen_status fetch(tgen_site *site, const char *folder, tgen_manifest *manifest,
                         tgen_error *err) {
    tgen_manifest_free(manifest);
    tgen_status status = tgen_manifest_fetch(folder, site->run->comm, manifest, err);
    if (status != TGEN_DATA_DIFFER)
        return status;
    tgen_error cause = *err;
    return tgen_refuse(err, "%s; without it there is no telling which files tgen-mpi wrote",
                       cause.message);
}

static tgen_status survey(tgen_site *site, tgen_error *err) {
    tgen_status status = fetch(site, site->folder, &site->present, err);
    return status == TGEN_OK ? fetch(site, site->annex.text, &site->staged, err) : status;
}

static bool is_wanted(const tgen_site *site, const tgen_manifest *manifest) {
    return tgen_manifest_fingerprint(manifest) == tgen_manifest_fingerprint(site->wanted);
}

/* Replaces the folder's dataset by the complete one in the annex. A later run can finish this. */
static tgen_status move_up(tgen_site *site, const tgen_fileset *files, tgen_error *err) {
    tgen_status status = TGEN_OK;
    if (site->present.recipe)
        status = tgen_folder_clear(site->run, site->folder, site->present.recipe->files, err);
    if (status == TGEN_OK)
        status = tgen_folder_move(site->run, site->annex.text, site->folder, files, err);
    if (status == TGEN_OK && leads(site))
        rmdir(site->annex.text);
    return status;
}

static json_t *entry_of(const tgen_site *site, json_t *left, uint64_t digest) {
    return json_pack("{so sb so so}", "dataset",
                     tgen_digest_to_json(tgen_manifest_fingerprint(site->wanted)), "staged",
                     site->workplace != site->folder, "left", left, "digest",
                     tgen_digest_to_json(digest));
}

tgen_status tgen_site_save(tgen_site *site, json_t *left, uint64_t digest, tgen_error *err) {
    return tgen_ledger_save(&site->ledger, entry_of(site, left, site->done_digest + digest), err);
}

static tgen_status select_all(tgen_site *site, tgen_error *err) {
    free(site->left.ranges);
    tgen_file_range *range = malloc(sizeof *range);
    site->left = range ? tgen_select_all(site->wanted->recipe->files, range) : (tgen_selection){0};
    site->done_digest = 0;
    tgen_status status = range ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK && leads(site) && site->ledger.entry)
        status = tgen_ledger_save(&site->ledger, json_object(), err);
    return agree(site, status, err);
}

/* False unless the entry records progress of these very files, in this place. */
static bool read_progress(tgen_site *site, const json_t *entry) {
    json_t *left = json_object_get(entry, "left");
    if (!tgen_hex_parse(json_string_value(json_object_get(entry, "digest")), &site->done_digest))
        return false;
    json_t *ours = entry_of(site, json_incref(left), site->done_digest);
    bool same = json_equal(ours, entry);
    json_decref(ours);
    return same && tgen_selection_from_json(left, site->wanted->recipe->files, &site->left);
}

static tgen_status resume(tgen_site *site, tgen_error *err) {
    const tgen_run *run = site->run;
    json_t *entry;
    tgen_status status = tgen_broadcast_json(run->comm, site->ledger.entry, &entry, err);
    if (status != TGEN_OK)
        return status;
    status = read_progress(site, entry) ? TGEN_OK : tgen_damaged(err, "no progress was saved");
    json_decref(entry);
    status = agree(site, status, err);
    if (status == TGEN_OK)
        status = tgen_folder_expect_files(run, site->workplace, site->left.files, &site->left, err);
    if (status != TGEN_DATA_DIFFER)
        return status;
    tgen_run_say(run, "%s: starting afresh", err->message);
    return select_all(site, err);
}

/* Data that the file system compresses may fit all the same, hence the way out. */
static tgen_status check_space(const tgen_site *site, tgen_error *err) {
    uint64_t room;
    if (site->wanted->layout.deflate || !tgen_reserves_space() ||
        !tgen_site_free_bytes(site->folder, &room) || site->wanted->bytes <= room)
        return TGEN_OK;
    return tgen_fail(
        err, "%s: the files need %s, and %s is free: %s%s", site->folder,
        tgen_text_of_size(site->wanted->bytes).text, tgen_text_of_size(room).text, strerror(ENOSPC),
        site->present.complete ? "; the old dataset stays until the new is whole" : "");
}

static tgen_status announce(const tgen_site *site, const char *workplace, tgen_error *err) {
    tgen_status status = check_space(site, err);
    if (status == TGEN_OK && mkdir(workplace, 0777) != 0 && errno != EEXIST)
        status = tgen_fail(err, "cannot make the folder '%s': %s", workplace, strerror(errno));
    if (status != TGEN_OK)
        return status;
    status = tgen_manifest_remove(workplace, err);
    if (status == TGEN_OK)
        status = tgen_manifest_store(workplace, site->wanted, err);
    if (status != TGEN_OK)
        (void)tgen_manifest_remove(workplace, NULL);
    return status;
}

/* A manifest claims every name of its set, so none may be taken when it is stored. */
static tgen_status begin(tgen_site *site, const char *workplace, const tgen_manifest *unfinished,
                         tgen_error *err) {
    const tgen_run *run = site->run;
    const tgen_fileset *old = site->present.recipe ? site->present.recipe->files : NULL;
    uint64_t is_new = site->made_folder;
    tgen_allreduce(run->comm, &is_new, 1, MPI_MAX);
    tgen_status status = TGEN_OK;
    if (!is_new)
        status = tgen_folder_check_room(run, site->folder, site->wanted->recipe->files, old,
                                        workplace != site->folder, err);
    if (status == TGEN_OK)
        status = select_all(site, err);
    if (status == TGEN_OK && unfinished->recipe)
        status = tgen_folder_clear(run, workplace, unfinished->recipe->files, err);
    if (status == TGEN_OK)
        status = agree(site, leads(site) ? announce(site, workplace, err) : TGEN_OK, err);
    site->workplace = status == TGEN_OK ? workplace : NULL;
    return status;
}

static tgen_status accept_present(tgen_site *site, tgen_error *err) {
    tgen_status status =
        tgen_folder_expect_files(site->run, site->folder, site->wanted->recipe->files, NULL, err);
    if (status == TGEN_DATA_DIFFER) {
        tgen_error cause = *err;
        tgen_error_set(err, "the dataset was finished, but %s: verify --repair makes it again",
                       cause.message);
    }
    site->wanted->complete = status == TGEN_OK;
    site->wanted->digest = site->present.digest;
    return status;
}

static tgen_status refuse_occupied(const tgen_site *site, tgen_error *err) {
    if (site->run->options->resume)
        return tgen_refuse(err,
                           "cannot resume '%s', which holds a dataset of another recipe or layout; "
                           "--force replaces it",
                           site->folder);
    if (site->present.complete && !site->staged.recipe)
        return tgen_refuse(err, "'%s' holds a dataset: --force replaces it", site->folder);
    return tgen_refuse(err,
                       "'%s' holds an unfinished dataset: --resume continues it, and --force "
                       "starts afresh",
                       site->folder);
}

static tgen_status choose_course(tgen_site *site, tgen_error *err) {
    const tgen_options *options = site->run->options;
    bool is_staged = site->present.complete || site->staged.recipe;
    const char *workplace = is_staged ? site->annex.text : site->folder;
    const tgen_manifest *unfinished = is_staged ? &site->staged : &site->present;
    if (options->resume && is_wanted(site, unfinished)) {
        site->workplace = workplace;
        return resume(site, err);
    }
    if (options->resume && site->present.complete && is_wanted(site, &site->present))
        return accept_present(site, err);
    if (!options->force && (site->present.recipe || site->staged.recipe))
        return refuse_occupied(site, err);
    return begin(site, workplace, unfinished, err);
}

tgen_status tgen_site_open(tgen_site *site, tgen_error *err) {
    const tgen_options *options = site->run->options;
    site->annex = tgen_path_in(site->folder, ANNEX, "");
    tgen_status status = agree(site, leads(site) ? make_folder(site, err) : TGEN_OK, err);
    if (status == TGEN_OK)
        status = tgen_site_lock(site->run, site->folder, &site->ledger, err);
    if (status == TGEN_OK)
        status = survey(site, err);
    if (status == TGEN_OK && site->staged.complete && (options->force || options->resume)) {
        status = move_up(site, site->staged.recipe->files, err);
        if (status == TGEN_OK)
            status = survey(site, err);
    }
    if (status == TGEN_OK)
        status = choose_course(site, err);
    if (status == TGEN_OK && site->workplace)
        status = tgen_folder_prepare(site->run, site->workplace, site->wanted->recipe->files, err);
    return status;
}

tgen_status tgen_site_finish(tgen_site *site, tgen_error *err) {
    tgen_status status = agree(
        site, leads(site) ? tgen_manifest_store(site->workplace, site->wanted, err) : TGEN_OK, err);
    if (status == TGEN_OK && site->workplace != site->folder)
        status = move_up(site, site->wanted->recipe->files, err);
    return status;
}

void tgen_site_close(tgen_site *site, tgen_status outcome, tgen_error *err) {
    if ((outcome == TGEN_STOPPED || outcome == TGEN_SYSTEM_FAILED) && site->workplace) {
        tgen_error cause = *err;
        tgen_error_set(err, "%s; the files so far are kept, and --resume continues", cause.message);
    }
    bool ended = outcome == TGEN_OK && !tgen_manifest_exists(site->annex.text);
    if (site->ledger.path && (ended || !site->workplace))
        rmdir(site->annex.text); /* only if it is empty */
    tgen_ledger_release(&site->ledger, !ended);
    if (site->made_folder && !site->workplace)
        rmdir(site->folder);
    tgen_manifest_free(&site->present);
    tgen_manifest_free(&site->staged);
}
