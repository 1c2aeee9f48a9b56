#include "dataset/folder.h"

#include "base/size.h"
#include "dataset/manifest.h"
#include "dataset/path.h"
#include "io/posix.h"
#include "run/stop.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const tgen_run *run;
    const char *folder, *source;
    const tgen_fileset *files, *old;
    const tgen_selection *left;
    bool moving;
} chore;

/* `name` is relative to the folder. */
typedef tgen_status step(const chore *job, const char *name, tgen_error *err);

/* Agreed. These are operations on names, so the ranks share them by count. */
static tgen_status for_files(const chore *job, step *act, tgen_error *err) {
    uint64_t count = tgen_fileset_count(job->files), ranks = (uint64_t)job->run->ranks;
    uint64_t file = tgen_share_start(count, ranks, (uint64_t)job->run->rank);
    uint64_t end = tgen_share_start(count, ranks, (uint64_t)job->run->rank + 1);
    tgen_status status = TGEN_OK;
    for (; file < end && status == TGEN_OK; file++) {
        if (tgen_stop_signal())
            status = tgen_stopped(tgen_stop_signal(), err);
        else if (!job->left || !tgen_selection_has(job->left, file))
            status = act(job, tgen_fileset_path(job->files, file).text, err);
    }
    return tgen_agree(job->run->comm, status, err);
}

typedef enum { PARENTS_FIRST, PARENTS_LAST } order;

/* Agreed. Rank 0 does it all. */
static tgen_status for_folders(const chore *job, order way, step *act, tgen_error *err) {
    uint64_t count = job->run->rank == 0 ? tgen_fileset_folder_count(job->files) : 0;
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < count && status == TGEN_OK; i++) {
        uint64_t folder = way == PARENTS_FIRST ? i : count - 1 - i;
        status = act(job, tgen_fileset_folder(job->files, folder).text, err);
    }
    return tgen_agree(job->run->comm, status, err);
}

static tgen_status sync_all(const chore *job, tgen_error *err) {
    return tgen_agree(job->run->comm, tgen_path_sync_all(job->folder, err), err);
}

static tgen_status check_folder(const chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name, "");
    struct stat top, info;
    if (lstat(path.text, &info) != 0)
        return TGEN_OK;
    if (!S_ISDIR(info.st_mode))
        return tgen_refuse(err, "'%s' is a %s, but the dataset needs a folder there", path.text,
                           S_ISLNK(info.st_mode) ? "link" : "file");
    if (job->moving && stat(job->folder, &top) == 0 && top.st_dev != info.st_dev)
        return tgen_refuse(err, "'%s' is a mount point, so --force cannot move new files into it",
                           path.text);
    return TGEN_OK;
}

static tgen_status make_folder(const chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name, "");
    if (mkdir(path.text, 0777) == 0)
        return TGEN_OK;
    if (errno == EEXIST)
        return check_folder(job, name, err);
    return tgen_fail(err, "cannot make the folder '%s': %s", path.text, strerror(errno));
}

tgen_status tgen_folder_prepare(const tgen_run *run, const char *folder, const tgen_fileset *files,
                                tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files};
    return for_folders(&job, PARENTS_FIRST, make_folder, err);
}

static tgen_status expect_name(const chore *job, const char *name, tgen_error *err) {
    tgen_path path = tgen_path_in(job->folder, name, "");
    return tgen_path_exists(path.text) ? TGEN_OK : tgen_damaged(err, "'%s' is missing", path.text);
}

tgen_status tgen_folder_expect_folders(const tgen_run *run, const char *folder,
                                       const tgen_fileset *files, tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files};
    return for_folders(&job, PARENTS_FIRST, expect_name, err);
}

tgen_status tgen_folder_expect_files(const tgen_run *run, const char *folder,
                                     const tgen_fileset *files, const tgen_selection *left,
                                     tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files, .left = left};
    return for_files(&job, expect_name, err);
}

static tgen_status refuse_if_taken(const char *path, tgen_error *err) {
    if (!tgen_path_exists(path))
        return TGEN_OK;
    return tgen_refuse(err,
                       "'%s' exists, and no manifest says that tgen-mpi wrote it: move it away, "
                       "or choose another folder",
                       path);
}

static tgen_status check_name(const chore *job, const char *name, tgen_error *err) {
    if (job->old && tgen_fileset_holds(job->old, name))
        return TGEN_OK;
    tgen_status status = refuse_if_taken(tgen_path_in(job->folder, name, "").text, err);
    if (status == TGEN_OK)
        status = refuse_if_taken(tgen_path_in(job->folder, name, TGEN_PARTIAL).text, err);
    return status;
}

tgen_status tgen_folder_check_room(const tgen_run *run, const char *folder,
                                   const tgen_fileset *files, const tgen_fileset *old, bool moving,
                                   tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files, .old = old, .moving = moving};
    chore former = {.run = run, .folder = folder, .files = old};
    tgen_status status = for_folders(&job, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK && old)
        status = for_folders(&former, PARENTS_FIRST, check_folder, err);
    return status == TGEN_OK ? for_files(&job, check_name, err) : status;
}

static tgen_status remove_file(const chore *job, const char *name, tgen_error *err) {
    tgen_status status = tgen_path_remove(tgen_path_in(job->folder, name, "").text, err);
    if (status == TGEN_OK)
        status = tgen_path_remove(tgen_path_in(job->folder, name, TGEN_PARTIAL).text, err);
    return status;
}

/* A folder that holds other files stays. */
static tgen_status remove_folder(const chore *job, const char *name, tgen_error *err) {
    (void)err;
    rmdir(tgen_path_in(job->folder, name, "").text);
    return TGEN_OK;
}

tgen_status tgen_folder_clear(const tgen_run *run, const char *folder, const tgen_fileset *files,
                              tgen_error *err) {
    chore job = {.run = run, .folder = folder, .files = files};
    tgen_status status = for_folders(&job, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_revoke(folder, err) : TGEN_OK,
                            err);
    if (status == TGEN_OK)
        status = for_files(&job, remove_file, err);
    if (status == TGEN_OK)
        status = for_folders(&job, PARENTS_LAST, remove_folder, err);
    if (status == TGEN_OK)
        status = sync_all(&job, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_remove(folder, err) : TGEN_OK,
                            err);
    return status;
}

static tgen_status move_file(const chore *job, const char *name, tgen_error *err) {
    tgen_path from = tgen_path_in(job->source, name, ""), to = tgen_path_in(job->folder, name, "");
    if (!tgen_path_exists(from.text))
        return expect_name(job, name, err);
    tgen_status status = refuse_if_taken(to.text, err);
    return status == TGEN_OK ? tgen_path_move(from.text, to.text, err) : status;
}

tgen_status tgen_folder_move(const tgen_run *run, const char *from, const char *to,
                             const tgen_fileset *files, tgen_error *err) {
    chore job = {.run = run, .folder = to, .source = from, .files = files};
    chore source = {.run = run, .folder = from, .files = files};
    tgen_status status = for_folders(&source, PARENTS_FIRST, check_folder, err);
    if (status == TGEN_OK)
        status = for_folders(&job, PARENTS_FIRST, make_folder, err);
    if (status == TGEN_OK)
        status = for_files(&job, move_file, err);
    if (status == TGEN_OK)
        status = for_folders(&source, PARENTS_LAST, remove_folder, err);
    if (status == TGEN_OK)
        status = sync_all(&job, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, run->rank == 0 ? tgen_manifest_move(from, to, err) : TGEN_OK,
                            err);
    return status;
}
