#include "dataset/folder.h"

#include "parallel/stop.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const tgen_run *run;
    const char *folder, *source;
    const tgen_fileset *files, *other;
    bool moving, unfinished;
    tgen_member *member;
    const tgen_ranges *left;
    uint64_t remade;

    uint64_t number; /* of the file in hand, and which of its parts that is */
    int part;
} chore;

/* `name` is relative to the folder. */
typedef tgen_status step(chore *job, const char *name, tgen_error *err);

static tgen_status take_step(chore *job, step *act, const char *name, tgen_error *err) {
    return tgen_stop_signal() ? tgen_stopped(tgen_stop_signal(), err) : act(job, name, err);
}

/* Agreed. These are operations on names, so the ranks share them by count. */
static tgen_status for_files(chore *job, step *act, tgen_error *err) {
    uint64_t count = tgen_fileset_count(job->files), ranks = (uint64_t)job->run->ranks;
    uint64_t end = tgen_share_start(count, ranks, (uint64_t)job->run->rank + 1);
    int parts = 1 + tgen_fileset_companion_count(job->files);
    tgen_status status = TGEN_OK;
    for (job->number = tgen_share_start(count, ranks, (uint64_t)job->run->rank);
         job->number < end && status == TGEN_OK; job->number++)
        for (job->part = 0; job->part < parts && status == TGEN_OK; job->part++)
            status =
                take_step(job, act, tgen_member_name(job->files, job->number, job->part).text, err);
    return tgen_agree(job->run->comm, status, err);
}

typedef enum { PARENTS_FIRST, PARENTS_LAST } order;

/* Agreed. Rank 0 does it all, where there are such things as folders. */
static tgen_status for_folders(chore *job, order way, step *act, tgen_error *err) {
    bool acts = job->run->rank == 0 && tgen_path_can(job->folder, TGEN_CAN_RENAME);
    uint64_t count = acts ? tgen_fileset_folder_count(job->files) : 0;
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < count && status == TGEN_OK; i++)
        status = take_step(
            job, act,
            tgen_fileset_folder(job->files, way == PARENTS_FIRST ? i : count - 1 - i).text, err);
    return tgen_agree(job->run->comm, status, err);
}

static tgen_status flush(const chore *job, tgen_error *err) {
    return tgen_agree(job->run->comm, tgen_path_flush(job->folder, err), err);
}

static tgen_status check_folder(chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name);
    tgen_entry_kind kind = tgen_path_look(path.text).kind;
    struct stat top, own;
    if (kind != TGEN_MISSING && kind != TGEN_FOLDER)
        return tgen_refuse(err, "'%s' is a %s, but the dataset needs a folder there", path.text,
                           kind == TGEN_LINK ? "link" : "file");
    if (job->moving && stat(job->folder, &top) == 0 && stat(path.text, &own) == 0 &&
        top.st_dev != own.st_dev)
        return tgen_refuse(err, "'%s' is a mount point, so files cannot be moved into it",
                           path.text);
    return TGEN_OK;
}

static tgen_status make_folder(chore *job, const char *name, tgen_error *err) {
    tgen_status status = tgen_path_make_folder(tgen_path_in(job->folder, name).text, err);
    return status == TGEN_OK ? check_folder(job, name, err) : status;
}

tgen_status tgen_folder_prepare(const tgen_run *run, const char *folder, const tgen_fileset *files,
                                tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files};
    tgen_status status = for_folders(&job, PARENTS_FIRST, make_folder, err);
    return status == TGEN_OK ? flush(&job, err) : status;
}

static tgen_status expect_name(chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name);
    return tgen_path_is_there(path.text) ? TGEN_OK
                                         : tgen_damaged(err, "'%s' is missing", path.text);
}

tgen_status tgen_folder_expect_folders(const tgen_run *run, const char *folder,
                                       const tgen_fileset *files, tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files};
    return for_folders(&job, PARENTS_FIRST, expect_name, err);
}

static tgen_status expect_file(chore *job, const char *name, tgen_error *err) {
    (void)name;
    if (job->part > 0 || (job->left && tgen_ranges_have(job->left, job->number)))
        return TGEN_OK;
    tgen_status status = tgen_member_seek(job->member, job->number, err);
    if (status == TGEN_OK)
        status = tgen_member_expect(job->member, err);
    if (status != TGEN_DATA_DIFFER || !job->left)
        return status;
    job->remade++;
    status = tgen_member_seek(job->member, job->number, err);
    return status == TGEN_OK ? tgen_member_write(job->member, err) : status;
}

tgen_status tgen_folder_expect_files(tgen_member *member, const tgen_ranges *left,
                                     tgen_error *err) {
    chore job = {member->run, member->folder, .files = member->files, .member = member,
                 .left = left};
    tgen_status status = for_files(&job, expect_file, err);
    if (status == TGEN_OK)
        status = tgen_agree(job.run->comm, tgen_member_drain(member, err), err);
    uint64_t remade = tgen_total(job.run->comm, job.remade);
    if (status != TGEN_OK || remade == 0)
        return status;
    tgen_run_say(job.run,
                 "made %" PRIu64 " file%s again that had been done, but %s missing or cut short",
                 remade, remade == 1 ? "" : "s", remade == 1 ? "was" : "were");
    return flush(&job, err);
}

static tgen_status refuse_taken(const char *path, tgen_error *err) {
    return tgen_refuse(err,
                       "'%s' exists, and no manifest says that tgen-mpi wrote it: move it away, "
                       "or choose another folder",
                       path);
}

static tgen_status check_name(chore *job, const char *name, tgen_error *err) {
    if (job->other && tgen_fileset_holds(job->other, name))
        return TGEN_OK;
    tgen_path path = tgen_path_in(job->folder, name),
              partial = tgen_path_beside(path.text, TGEN_PARTIAL);
    if (tgen_path_exists(path.text))
        return refuse_taken(path.text, err);
    return tgen_path_can(path.text, TGEN_CAN_RENAME) && tgen_path_exists(partial.text)
               ? refuse_taken(partial.text, err)
               : TGEN_OK;
}

tgen_status tgen_folder_check_room(const tgen_run *run, const char *folder,
                                   const tgen_fileset *files, const tgen_fileset *old, bool moving,
                                   tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files, .other = old, .moving = moving};
    chore former = {.run = run, .folder = folder, .files = old};
    tgen_status status = for_folders(&job, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK && old)
        status = for_folders(&former, PARENTS_FIRST, check_folder, err);
    return status == TGEN_OK ? for_files(&job, check_name, err) : status;
}

static tgen_status remove_file(chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name);
    tgen_status status = tgen_path_remove(path.text, err);
    if (status == TGEN_OK && tgen_path_can(path.text, TGEN_CAN_RENAME))
        status = tgen_path_remove(tgen_path_beside(path.text, TGEN_PARTIAL).text, err);
    const tgen_transport *transport = tgen_transport_of(path.text);
    return status == TGEN_OK && job->unfinished && transport->abandon
               ? transport->abandon(path.text, err)
               : status;
}

/* A folder that holds other files stays. */
static tgen_status remove_folder(chore *job, const char *name, tgen_error *err) {
    (void)err;
    tgen_path path = tgen_path_in(job->folder, name);
    if (tgen_path_is_there(path.text) && tgen_path_look(path.text).kind == TGEN_FOLDER)
        (void)tgen_path_remove(path.text, NULL);
    return TGEN_OK;
}

/* Agreed. Takes a step for each file of a set, and then removes the folders that are left empty. */
static tgen_status vacate(chore *job, chore *folders, step *act, tgen_error *err) {
    tgen_status status = for_files(job, act, err);
    if (status == TGEN_OK)
        status = for_folders(folders, PARENTS_LAST, remove_folder, err);
    return status == TGEN_OK ? flush(job, err) : status;
}

tgen_status tgen_folder_clear(const tgen_run *run, const char *folder,
                              const tgen_manifest *manifest, tgen_error *err) {
    chore job = {.run = run,
                 .folder = folder,
                 .files = manifest->recipe->files,
                 .unfinished = !manifest->complete};
    tgen_status status = for_folders(&job, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_revoke(folder, err) : TGEN_OK,
                            err);
    if (status == TGEN_OK)
        status = vacate(&job, &job, remove_file, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_remove(folder, err) : TGEN_OK,
                            err);
    return status;
}

static tgen_status move_file(chore *job, const char *name, tgen_error *err) {
    tgen_path from = tgen_path_in(job->source, name), to = tgen_path_in(job->folder, name);
    if (!tgen_path_is_there(from.text))
        return expect_name(job, name, err);
    return tgen_path_is_there(to.text) ? refuse_taken(to.text, err)
                                       : tgen_path_move(from.text, to.text, err);
}

tgen_status tgen_folder_move(const tgen_run *run, const char *from, const char *to,
                             const tgen_fileset *files, tgen_error *err) {
    chore job = {.run = run, .folder = to, .source = from, .files = files};
    chore source = {.run = run, .folder = from, .files = files};
    tgen_status status = for_folders(&source, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK)
        status = for_folders(&job, PARENTS_FIRST, make_folder, err);
    if (status == TGEN_OK)
        status = vacate(&job, &source, move_file, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_move(from, to, err) : TGEN_OK,
                            err);
    return status;
}

static tgen_path sheltered_path(const chore *job) {
    return tgen_path_of("%s/%" PRIu64 ".%d", job->source, job->number, job->part);
}

static tgen_status shelter_file(chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name);
    if (strcmp(name, tgen_member_name(job->other, job->number, job->part).text) == 0)
        return TGEN_OK;
    if (!tgen_path_can(path.text, TGEN_CAN_RENAME))
        return tgen_path_remove(path.text, err);
    return tgen_path_is_there(path.text) ? tgen_path_move(path.text, sheltered_path(job).text, err)
                                         : TGEN_OK;
}

tgen_status tgen_folder_shelter(const tgen_run *run, const char *folder, const char *shelter,
                                const tgen_fileset *old, const tgen_fileset *files,
                                tgen_error *err) {
    chore job = {.run = run, .folder = folder, .source = shelter, .files = old, .other = files};
    tgen_status status = for_folders(&job, PARENTS_FIRST, check_folder, err);
    return status == TGEN_OK ? vacate(&job, &job, shelter_file, err) : status;
}

static tgen_status unshelter_file(chore *job, const char *name, tgen_error *err) {
    tgen_path from = sheltered_path(job);
    return tgen_path_is_there(from.text)
               ? tgen_path_move(from.text, tgen_path_in(job->folder, name).text, err)
               : TGEN_OK;
}

tgen_status tgen_folder_unshelter(const tgen_run *run, const char *folder, const char *shelter,
                                  const tgen_fileset *files, tgen_error *err) {
    chore job = {.run = run, .folder = folder, .source = shelter, .files = files};
    tgen_status status = tgen_folder_prepare(run, folder, files, err);
    if (status == TGEN_OK && tgen_path_can(folder, TGEN_CAN_RENAME))
        status = for_files(&job, unshelter_file, err);
    return status == TGEN_OK ? flush(&job, err) : status;
}
