#include "io/output/checkpoint.h"

#include "base/values.h"
#include "io/transport/posix.h"
#include "library/context.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_CHECKPOINT = 1 << 30 };

static const char SIGNATURE[] = "{\"tgen-mpi progress\":";

/* A file system that is mounted without locks must still work; tgen_checkpoint_confirm covers it.
 */
static bool try_lock(int fd) {
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fcntl(fd, F_OFD_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES);
}

static bool still_named(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

/* The holder locks each new version before renaming it into place. So a lock counts only if its
 * file still has the name. */
static tgen_status open_locked(const char *path, const char *output, int *fd, tgen_error *err) {
    for (;; close(*fd)) {
        tgen_posix_refresh(path);
        *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (*fd < 0) {
            bool full = errno == ENOSPC || errno == EDQUOT || errno == EIO;
            tgen_error_set(err, "cannot create %s: %s", path, strerror(errno));
            return full ? TGEN_SYSTEM_FAILED : TGEN_BAD_REQUEST;
        }
        if (!try_lock(*fd))
            return tgen_refuse(err, "another job is writing %s (it has locked %s)", output, path);
        if (still_named(*fd, path))
            return TGEN_OK;
    }
}

static json_t *checksum(const json_t *entry) {
    char *text = json_dumps(entry, JSON_COMPACT);
    json_t *sum = text ? tgen_digest_to_json(tgen_digest_bytes(text, strlen(text), 0)) : NULL;
    free(text);
    return sum;
}

static tgen_status read_entry(tgen_checkpoint *checkpoint, tgen_error *err) {
    char *text;
    size_t size = 0;
    tgen_status status =
        tgen_path_load(checkpoint->path.text, LARGEST_CHECKPOINT, &text, &size, err);
    if (status == TGEN_OK && size > 0 && strncmp(text, SIGNATURE, strlen(SIGNATURE)) != 0)
        status = tgen_refuse(err, "%s is in the way, and is not a file of tgen-mpi's",
                             checkpoint->path.text);
    json_t *whole = status == TGEN_OK ? json_loads(text, 0, NULL) : NULL;
    json_t *entry = json_object_get(whole, "entry"), *sum = entry ? checksum(entry) : NULL;
    if (json_equal(sum, json_object_get(whole, "checksum")))
        checkpoint->entry = json_incref(entry);
    json_decref(sum);
    json_decref(whole);
    free(text);
    return status == TGEN_DATA_DIFFER ? TGEN_OK : status; /* there is none */
}

static void forget(tgen_checkpoint *checkpoint) {
    if (checkpoint->fd >= 0)
        close(checkpoint->fd);
    free(checkpoint->text);
    json_decref(checkpoint->entry);
    *checkpoint = (tgen_checkpoint){0};
}

tgen_status tgen_checkpoint_acquire(tgen_checkpoint *checkpoint, const char *output,
                                    tgen_error *err) {
    *checkpoint = (tgen_checkpoint){true, tgen_path_beside(output, TGEN_PROGRESS), .fd = -1};
    tgen_status status = TGEN_OK;
    if (tgen_path_can(output, TGEN_IS_MOUNTED))
        status = open_locked(checkpoint->path.text, output, &checkpoint->fd, err);
    if (status == TGEN_OK)
        status = read_entry(checkpoint, err);
    if (status != TGEN_OK)
        forget(checkpoint);
    return status;
}

tgen_status tgen_checkpoint_confirm(const tgen_checkpoint *checkpoint, tgen_error *err) {
    const char *path = checkpoint->path.text;
    bool ours = !checkpoint->held || checkpoint->fd < 0 || still_named(checkpoint->fd, path);
    if (checkpoint->text) {
        char *text;
        size_t size;
        tgen_status status = tgen_path_load(path, LARGEST_CHECKPOINT, &text, &size, err);
        ours = status == TGEN_OK && strcmp(text, checkpoint->text) == 0;
        free(text);
        if (status == TGEN_SYSTEM_FAILED)
            return status;
    }
    if (ours)
        return TGEN_OK;
    return tgen_fail(
        err, "%s was removed or replaced, so another job may have taken the output over", path);
}

static tgen_path next_path(const tgen_checkpoint *checkpoint) {
    return tgen_path_beside(checkpoint->path.text, "~");
}

static tgen_status replace_locked(tgen_checkpoint *checkpoint, const char *text, tgen_error *err) {
    tgen_path next = next_path(checkpoint);
    int fd = open(next.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0 || !try_lock(fd) || dprintf(fd, "%s\n", text) <= 0 || fsync(fd) != 0 ||
        tgen_path_move(next.text, checkpoint->path.text, NULL) != TGEN_OK) {
        tgen_error_set(err, "cannot write %s: %s", checkpoint->path.text, strerror(errno));
        if (fd >= 0)
            close(fd);
        unlink(next.text);
        return TGEN_SYSTEM_FAILED;
    }
    close(checkpoint->fd);
    checkpoint->fd = fd;
    return tgen_path_flush(tgen_path_parent(next.text).text, err);
}

/* Each version has a random mark, by which a job without a lock knows its own. */
tgen_status tgen_checkpoint_save(tgen_checkpoint *checkpoint, json_t *entry, tgen_error *err) {
    uint64_t mark = 0;
    json_t *whole =
        getrandom(&mark, sizeof mark, 0) < 0
            ? NULL
            : json_pack("{si so so sO}", "tgen-mpi progress", 1, "mark", tgen_digest_to_json(mark),
                        "checksum", checksum(entry), "entry", entry);
    char *text = json_dumps(whole, JSON_COMPACT);
    tgen_status status = text ? tgen_checkpoint_confirm(checkpoint, err) : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = checkpoint->fd >= 0 ? replace_locked(checkpoint, text, err)
                                     : tgen_path_store(checkpoint->path.text, text, err);
    if (status == TGEN_OK) {
        json_decref(checkpoint->entry);
        checkpoint->entry = json_incref(entry);
    }
    if (status == TGEN_OK && checkpoint->fd < 0) {
        free(checkpoint->text);
        checkpoint->text = text;
    } else {
        free(text);
    }
    json_decref(whole);
    json_decref(entry);
    return status;
}

void tgen_checkpoint_release(tgen_checkpoint *checkpoint, bool keep) {
    if (!checkpoint->held)
        return;
    if (tgen_checkpoint_confirm(checkpoint, NULL) == TGEN_OK) {
        if (checkpoint->fd >= 0)
            unlink(next_path(checkpoint).text);
        if ((!keep || !checkpoint->entry) && (checkpoint->entry || checkpoint->fd >= 0))
            (void)tgen_path_remove(checkpoint->path.text, NULL);
    }
    forget(checkpoint);
}
