#include "dataset/commit.h"

#include "dataset/folder.h"
#include "dataset/sweep.h"
#include "io/output/publish.h"
#include "io/transport/posix.h"

#include <inttypes.h>
#include <stdlib.h>

static tgen_status agree(const tgen_set_commit *commit, tgen_status status, tgen_error *err) {
    return tgen_agree(commit->run->comm, status, err);
}

static bool leads(const tgen_set_commit *commit) { return commit->run->rank == 0; }

static const tgen_fileset *files_of(const tgen_manifest *manifest) {
    return manifest->recipe ? manifest->recipe->files : NULL;
}

tgen_status tgen_set_inspect(const char *folder, tgen_error *err) {
    if (tgen_path_can(folder, TGEN_IS_STREAM))
        return tgen_refuse(err, "the job describes a set of files: -o must name a folder");
    if (strlen(folder) > TGEN_MAX_FOLDER_BYTES)
        return tgen_refuse(err, "a dataset's folder may have a path of at most %d bytes",
                           TGEN_MAX_FOLDER_BYTES);
    const tgen_format *format;
    tgen_entry entry;
    bool exists = tgen_path_find(tgen_path_beside(folder, "").text, &entry, NULL) == TGEN_OK &&
                  entry.kind != TGEN_MISSING;
    if (!tgen_path_ends_with(folder, "/") && !exists &&
        tgen_format_choose(NULL, folder, &format, NULL) == TGEN_OK)
        return tgen_refuse(err,
                           "'%s' looks like a file, but the job describes a set of files: name a "
                           "folder, ending it in '/' if need be, and give --format %s",
                           folder, format->name);
    if (exists && entry.kind != TGEN_FOLDER)
        return tgen_refuse(err, "'%s' is not a folder, and the job describes a set of files",
                           folder);
    return tgen_output_inspect_folder(exists ? folder : tgen_path_parent(folder).text, folder, err);
}

/* The lock lies inside the folder, which may be a mount point. */
tgen_status tgen_set_lock(const tgen_run *run, const char *folder, tgen_checkpoint *checkpoint,
                          tgen_error *err) {
    tgen_path manifest = tgen_path_in(folder, TGEN_MANIFEST);
    return tgen_agree(
        run->comm,
        run->rank == 0 ? tgen_checkpoint_acquire(checkpoint, manifest.text, err) : TGEN_OK, err);
}

static tgen_status make_folder(tgen_set_commit *commit, tgen_error *err) {
    const char *hidden[] = {commit->staging.text, commit->shelter.text};
    for (size_t i = 0; i < TGEN_COUNT_OF(hidden); i++)
        if (tgen_path_exists(hidden[i]) && tgen_path_look(hidden[i]).kind != TGEN_FOLDER)
            return tgen_refuse(err, "'%s' is in the way, and is not tgen-mpi's", hidden[i]);
    commit->made_folder = !tgen_path_is_there(commit->folder);
    return tgen_path_make_folder(commit->folder, err);
}

tgen_status tgen_set_commit_lock(tgen_set_commit *commit, tgen_error *err) {
    commit->staging = tgen_path_in(commit->folder, ".tgen-new");
    commit->shelter = tgen_path_in(commit->folder, ".tgen-grow");
    commit->left.files = files_of(commit->wanted);
    tgen_status status = agree(commit, leads(commit) ? make_folder(commit, err) : TGEN_OK, err);
    return status == TGEN_OK ? tgen_set_lock(commit->run, commit->folder, &commit->checkpoint, err)
                             : status;
}

static tgen_status fetch(const tgen_set_commit *commit, const char *folder, tgen_manifest *manifest,
                         tgen_error *err) {
    tgen_manifest_free(manifest);
    tgen_status status = tgen_manifest_fetch(folder, commit->run->comm, manifest, err);
    if (status != TGEN_DATA_DIFFER)
        return status;
    tgen_error cause = *err;
    return tgen_refuse(err, "%s; without it there is no telling which files tgen-mpi wrote",
                       cause.message);
}

static tgen_status survey(tgen_set_commit *commit, tgen_error *err) {
    tgen_status status = fetch(commit, commit->folder, &commit->present, err);
    return status == TGEN_OK ? fetch(commit, commit->staging.text, &commit->staged, err) : status;
}

static bool is_wanted(const tgen_set_commit *commit, const tgen_manifest *manifest) {
    return tgen_manifest_fingerprint(manifest) == tgen_manifest_fingerprint(commit->wanted);
}

/* For rank 0. */
static void remove_if_empty(const char *folder) {
    if (tgen_path_can(folder, TGEN_CAN_RENAME) && tgen_path_look(folder).kind == TGEN_FOLDER)
        (void)tgen_path_remove(folder, NULL);
}

/* Replaces the folder's dataset by the complete one that is staged. A later run can finish this. */
static tgen_status move_up(tgen_set_commit *commit, const tgen_fileset *files, tgen_error *err) {
    tgen_status status = TGEN_OK;
    if (commit->present.recipe)
        status = tgen_folder_clear(commit->run, commit->folder, &commit->present, err);
    if (status == TGEN_OK)
        status = tgen_folder_move(commit->run, commit->staging.text, commit->folder, files, err);
    if (status == TGEN_OK && leads(commit))
        remove_if_empty(commit->staging.text);
    return status;
}

static json_t *entry_of(const tgen_manifest *manifest, bool staged, json_t *left, uint64_t digest) {
    return json_pack("{so sb so so}", "dataset",
                     tgen_digest_to_json(tgen_manifest_fingerprint(manifest)), "staged", staged,
                     "left", left, "digest", tgen_digest_to_json(digest));
}

tgen_status tgen_set_commit_save(void *self, const tgen_ranges *left, uint64_t digest,
                                 tgen_error *err) {
    tgen_set_commit *commit = self;
    return tgen_checkpoint_save(&commit->checkpoint,
                                entry_of(commit->wanted, commit->workplace != commit->folder,
                                         tgen_ranges_to_json(left), commit->done_digest + digest),
                                err);
}

static tgen_status select_all(tgen_set_commit *commit, tgen_error *err) {
    commit->left.ranges.count = commit->done_digest = 0;
    tgen_status status = tgen_ranges_add(&commit->left.ranges,
                                         (tgen_range){0, tgen_fileset_count(commit->left.files)})
                             ? TGEN_OK
                             : tgen_no_memory(err);
    if (status == TGEN_OK && leads(commit) && commit->checkpoint.entry)
        status = tgen_checkpoint_save(&commit->checkpoint, json_object(), err);
    return agree(commit, status, err);
}

/* False unless the entry records progress of these very files, in this place. */
static bool read_progress(tgen_set_commit *commit, const json_t *entry) {
    json_t *left = json_object_get(entry, "left");
    if (!tgen_digest_parse(json_string_value(json_object_get(entry, "digest")),
                           &commit->done_digest))
        return false;
    json_t *ours = entry_of(commit->wanted, commit->workplace != commit->folder, json_incref(left),
                            commit->done_digest);
    bool same = json_equal(ours, entry);
    json_decref(ours);
    return same && tgen_ranges_from_json(left, tgen_fileset_count(commit->left.files),
                                         &commit->left.ranges);
}

static tgen_status measure(tgen_set_commit *commit, tgen_error *err) {
    tgen_range range;
    tgen_selection all = tgen_select_all(commit->left.files, &range);
    return tgen_sweep_measure(commit->run, &all, &commit->wanted->bytes, err);
}

static tgen_status resume(tgen_set_commit *commit, const char *workplace, tgen_error *err) {
    const tgen_run *run = commit->run;
    json_t *entry = NULL;
    commit->member->folder = commit->workplace = workplace;
    tgen_status status = measure(commit, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_json(run->comm, commit->checkpoint.entry, &entry, err);
    if (status == TGEN_OK)
        status = agree(commit,
                       read_progress(commit, entry) ? TGEN_OK
                                                    : tgen_damaged(err, "no progress was saved"),
                       err);
    json_decref(entry);
    if (status == TGEN_DATA_DIFFER) {
        tgen_run_say(run, "%s: starting afresh", err->message);
        status = select_all(commit, err);
    }
    if (status == TGEN_OK)
        status = tgen_folder_prepare(run, workplace, commit->left.files, err);
    return status == TGEN_OK ? tgen_folder_expect_files(commit->member, &commit->left.ranges, err)
                             : status;
}

/* For rank 0. The wanted bytes are still an estimate if the sizes are many and drawn. Data that the
 * file system compresses may fit all the same, hence the way out. `gone` will be removed or kept.
 */
static tgen_status check_space(const tgen_set_commit *commit, const tgen_manifest *gone,
                               tgen_error *err) {
    tgen_volume volume = tgen_volume_of(commit->folder);
    uint64_t bytes = commit->wanted->bytes - tgen_min(commit->wanted->bytes, gone->bytes);
    uint64_t files = tgen_fileset_count(commit->left.files);
    files -= gone->recipe ? tgen_min(files, tgen_fileset_count(files_of(gone))) : 0;
    const char *remark = commit->present.complete && gone != &commit->present
                             ? "; the old dataset stays until the new is whole"
                             : "";
    if (!volume.knows_space || !tgen_reserves_space())
        return TGEN_OK;
    if (bytes > volume.free_bytes && !commit->wanted->layout.deflate)
        return tgen_fail(err, "%s: the files need %s, and %s is free: %s%s", commit->folder,
                         tgen_text_of_size(bytes).text, tgen_text_of_size(volume.free_bytes).text,
                         strerror(ENOSPC), remark);
    if (files > volume.free_files)
        return tgen_fail(
            err, "%s: there are %" PRIu64 " files to make, and %" PRIu64 " inodes are free: %s%s",
            commit->folder, files, volume.free_files, strerror(ENOSPC), remark);
    return TGEN_OK;
}

/* A manifest claims every name of its set, so none may be taken when it is stored. */
static tgen_status check_claim(tgen_set_commit *commit, const tgen_manifest *gone, bool moving,
                               tgen_error *err) {
    const tgen_run *run = commit->run;
    tgen_status status =
        agree(commit, leads(commit) ? check_space(commit, gone, err) : TGEN_OK, err);
    if (status == TGEN_OK && !tgen_largest(run->comm, commit->made_folder))
        status = tgen_folder_check_room(run, commit->folder, commit->left.files,
                                        files_of(&commit->present), moving, err);
    return status == TGEN_OK ? measure(commit, err) : status;
}

static tgen_status announce(const tgen_set_commit *commit, const char *workplace, tgen_error *err) {
    tgen_status status = check_space(commit, &(tgen_manifest){0}, err);
    if (status == TGEN_OK)
        status = tgen_path_make_folder(workplace, err);
    if (status != TGEN_OK)
        return status;
    status = tgen_manifest_store(workplace, commit->wanted, err);
    if (status != TGEN_OK)
        (void)tgen_manifest_remove(workplace, NULL);
    return status;
}

static tgen_status begin(tgen_set_commit *commit, const char *workplace,
                         const tgen_manifest *unfinished, tgen_error *err) {
    tgen_status status = check_claim(commit, unfinished, workplace != commit->folder, err);
    if (status == TGEN_OK)
        status = select_all(commit, err);
    if (status == TGEN_OK && unfinished->recipe)
        status = tgen_folder_clear(commit->run, workplace, unfinished, err);
    if (status == TGEN_OK)
        status = agree(commit, leads(commit) ? announce(commit, workplace, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    commit->member->folder = commit->workplace = workplace;
    return tgen_folder_prepare(commit->run, workplace, commit->left.files, err);
}

/* For rank 0. From here on, the sheltered files are those of an unfinished set. */
static tgen_status adopt(tgen_set_commit *commit, const tgen_manifest *old, tgen_error *err) {
    tgen_range added = {tgen_fileset_count(files_of(old)),
                        tgen_fileset_count(files_of(&commit->present))};
    json_t *left = tgen_ranges_to_json(&(tgen_ranges){&added, !tgen_range_is_empty(added)});
    tgen_status status = tgen_checkpoint_save(
        &commit->checkpoint, entry_of(&commit->present, false, left, old->digest), err);
    if (status == TGEN_OK)
        status = tgen_path_remove(tgen_path_in(commit->shelter.text, TGEN_MANIFEST).text, err);
    return status == TGEN_OK ? tgen_path_flush(commit->shelter.text, err) : status;
}

/* Renames the files of a set that is growing, as far as that is still to do. The folder has the
 * larger set's manifest, and the shelter has the smaller's until all its files have left their old
 * names. */
static tgen_status finish_renaming(tgen_set_commit *commit, tgen_error *err) {
    const tgen_run *run = commit->run;
    const tgen_fileset *files = files_of(&commit->present);
    const char *shelter = commit->shelter.text;
    if (!tgen_largest(run->comm, leads(commit) && tgen_path_is_there(shelter)))
        return TGEN_OK;
    tgen_manifest old = {0};
    tgen_status status =
        files && !commit->present.complete ? fetch(commit, shelter, &old, err) : TGEN_OK;
    if (status == TGEN_OK && old.complete) {
        bool fits = tgen_fileset_same_but_counts(old.recipe, commit->present.recipe) &&
                    tgen_fileset_count(files_of(&old)) <= tgen_fileset_count(files);
        status = fits
                     ? tgen_folder_shelter(run, commit->folder, shelter, files_of(&old), files, err)
                     : tgen_refuse(err, "'%s' holds the manifest of another dataset", shelter);
        if (status == TGEN_OK)
            status = agree(commit, leads(commit) ? adopt(commit, &old, err) : TGEN_OK, err);
    }
    tgen_manifest_free(&old);
    if (status == TGEN_OK && files && !commit->present.complete)
        status = tgen_folder_unshelter(run, commit->folder, shelter, files, err);
    if (status == TGEN_OK && leads(commit))
        remove_if_empty(shelter);
    return status;
}

/* For rank 0. The new manifest shows as soon as the old one has moved away. */
static tgen_status announce_growth(const tgen_set_commit *commit, tgen_error *err) {
    tgen_status status = tgen_manifest_store(commit->folder, commit->wanted, err);
    return status == TGEN_OK ? tgen_manifest_move(commit->folder, commit->shelter.text, err)
                             : status;
}

static tgen_status grow(tgen_set_commit *commit, tgen_error *err) {
    const tgen_manifest *old = &commit->present;
    uint64_t had = tgen_fileset_count(files_of(old)),
             wants = tgen_fileset_count(commit->left.files);
    if (!tgen_fileset_same_but_counts(old->recipe, commit->wanted->recipe) ||
        !is_wanted(commit, &(tgen_manifest){commit->wanted->recipe, .layout = old->layout}))
        return tgen_refuse(err,
                           "cannot grow '%s', whose recipe or layout differs in more than the "
                           "counts of files; --force replaces it",
                           commit->folder);
    if (wants < had)
        return tgen_refuse(
            err, "cannot grow '%s' from %" PRIu64 " files to %" PRIu64 "; --force replaces it",
            commit->folder, had, wants);
    tgen_status status = check_claim(commit, old, true, err);
    if (status == TGEN_OK)
        status = agree(commit, leads(commit) ? announce_growth(commit, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    tgen_run_say(commit->run, "growing %s from %" PRIu64 " files to %" PRIu64, commit->folder, had,
                 wants);
    commit->workplace = commit->folder;
    status = survey(commit, err);
    if (status == TGEN_OK)
        status = finish_renaming(commit, err);
    return status == TGEN_OK ? resume(commit, commit->folder, err) : status;
}

static tgen_status accept_present(tgen_set_commit *commit, tgen_error *err) {
    tgen_status status = tgen_folder_expect_files(commit->member, NULL, err);
    if (status == TGEN_DATA_DIFFER) {
        tgen_error cause = *err;
        tgen_error_set(err, "the dataset was finished, but %s: verify --repair makes it again",
                       cause.message);
    }
    commit->wanted->complete = status == TGEN_OK;
    commit->wanted->digest = commit->present.digest;
    commit->wanted->bytes = commit->present.bytes;
    return status;
}

static tgen_status refuse_occupied(const tgen_set_commit *commit, tgen_error *err) {
    const tgen_options *options = commit->run->options;
    bool is_finished = commit->present.complete && !commit->staged.recipe;
    if (options->grow)
        return tgen_refuse(err,
                           "cannot grow '%s', which holds an unfinished dataset of another recipe, "
                           "count or layout: finish that with --resume first",
                           commit->folder);
    if (options->resume)
        return tgen_refuse(err,
                           "cannot resume '%s', which holds a dataset of another recipe or layout; "
                           "--force replaces it",
                           commit->folder);
    if (is_finished)
        return tgen_refuse(
            err, "'%s' holds a dataset: --force replaces it%s", commit->folder,
            tgen_fileset_count(files_of(&commit->present)) <
                        tgen_fileset_count(commit->left.files) &&
                    tgen_fileset_same_but_counts(commit->present.recipe, commit->wanted->recipe)
                ? ", and --grow adds to it"
                : "");
    return tgen_refuse(err,
                       "'%s' holds an unfinished dataset: --resume continues it, and --force "
                       "starts afresh",
                       commit->folder);
}

/* Without renames nothing can be staged, so the old dataset goes first. */
static tgen_status choose_course(tgen_set_commit *commit, tgen_error *err) {
    const tgen_options *options = commit->run->options;
    bool resumes = options->resume || options->grow;
    bool stages = (commit->present.complete || commit->staged.recipe) &&
                  tgen_path_can(commit->folder, TGEN_CAN_RENAME);
    const char *workplace = stages ? commit->staging.text : commit->folder;
    const tgen_manifest *unfinished = stages ? &commit->staged : &commit->present;
    if (resumes && !unfinished->complete && is_wanted(commit, unfinished))
        return resume(commit, workplace, err);
    if (resumes && commit->present.complete && is_wanted(commit, &commit->present))
        return accept_present(commit, err);
    if (options->grow && commit->present.complete && !commit->staged.recipe) {
        tgen_status status = grow(commit, err);
        if (status != TGEN_BAD_REQUEST || !options->force || commit->workplace)
            return status;
    }
    if (!options->force && (commit->present.recipe || commit->staged.recipe))
        return refuse_occupied(commit, err);
    return begin(commit, workplace, unfinished, err);
}

tgen_status tgen_set_commit_open(tgen_set_commit *commit, tgen_error *err) {
    const tgen_options *options = commit->run->options;
    bool goes_on = options->force || options->resume || options->grow;
    tgen_status status = survey(commit, err);
    if (status == TGEN_OK && goes_on)
        status = finish_renaming(commit, err);
    if (status == TGEN_OK && goes_on && commit->staged.complete) {
        status = move_up(commit, files_of(&commit->staged), err);
        if (status == TGEN_OK)
            status = survey(commit, err);
    }
    return status == TGEN_OK ? choose_course(commit, err) : status;
}

tgen_status tgen_set_commit_publish(tgen_set_commit *commit, tgen_error *err) {
    if (!commit->workplace) /* a kill may have left that of a growth that never began */
        return agree(commit, leads(commit) ? tgen_manifest_remove(commit->folder, err) : TGEN_OK,
                     err);
    tgen_status status = tgen_checkpoint_confirm(&commit->checkpoint, err);
    if (status == TGEN_OK && leads(commit))
        status = tgen_manifest_store(commit->workplace, commit->wanted, err);
    status = agree(commit, status, err);
    return status == TGEN_OK && commit->workplace != commit->folder
               ? move_up(commit, commit->left.files, err)
               : status;
}

void tgen_set_commit_close(tgen_set_commit *commit, tgen_status outcome, tgen_error *err) {
    if ((outcome == TGEN_STOPPED || outcome == TGEN_SYSTEM_FAILED) && commit->workplace) {
        tgen_error cause = *err;
        tgen_error_set(err, "%s; the files so far are kept, and --resume continues", cause.message);
    }
    if (commit->checkpoint.held) {
        bool ended = outcome == TGEN_OK && !tgen_manifest_exists(commit->staging.text);
        if (ended || !commit->workplace)
            remove_if_empty(commit->staging.text);
        tgen_checkpoint_release(&commit->checkpoint, !ended);
    }
    if (commit->made_folder && !commit->workplace)
        remove_if_empty(commit->folder);
    tgen_manifest_free(&commit->present);
    tgen_manifest_free(&commit->staged);
}
