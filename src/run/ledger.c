#include "run/ledger.h"

#include "library/context.h"
#include "run/report.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char SIGNATURE[] = "{\"tgen-mpi progress\":";

/* A file system that is mounted without locks must still work; tgen_ledger_confirm covers it. */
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

static tgen_status read_entry(tgen_ledger *ledger, tgen_error *err) {
    char head[sizeof SIGNATURE] = "";
    ssize_t size = pread(ledger->fd, head, sizeof head - 1, 0);
    if (size == 0)
        return TGEN_OK;
    if (strcmp(head, SIGNATURE) != 0)
        return tgen_refuse(err, "%s is in the way, and is not a file of tgen-mpi's", ledger->path);
    FILE *stream = fopen(ledger->path, "re");
    if (!stream)
        return tgen_fail(err, "cannot read %s: %s", ledger->path, strerror(errno));
    json_t *whole = json_loadf(stream, 0, NULL), *entry = json_object_get(whole, "entry");
    json_t *sum = checksum(entry);
    if (json_equal(sum, json_object_get(whole, "checksum")))
        ledger->entry = json_incref(entry);
    json_decref(sum);
    json_decref(whole);
    fclose(stream);
    return TGEN_OK;
}

static void forget(tgen_ledger *ledger) {
    if (ledger->fd >= 0)
        close(ledger->fd);
    free(ledger->path);
    free(ledger->next_path);
    json_decref(ledger->entry);
    *ledger = (tgen_ledger){0};
}

static char *path_beside(const char *output, const char *suffix) {
    int length = (int)strlen(output);
    while (length > 1 && output[length - 1] == '/')
        length--;
    char *path;
    return asprintf(&path, "%.*s%s", length, output, suffix) < 0 ? NULL : path;
}

tgen_status tgen_ledger_acquire(tgen_ledger *ledger, const char *output, tgen_error *err) {
    *ledger = (tgen_ledger){.path = path_beside(output, ".progress"),
                            .next_path = path_beside(output, ".progress~"),
                            .fd = -1};
    tgen_status status = ledger->path && ledger->next_path ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = open_locked(ledger->path, output, &ledger->fd, err);
    if (status == TGEN_OK)
        status = read_entry(ledger, err);
    if (status != TGEN_OK)
        forget(ledger);
    return status;
}

tgen_status tgen_ledger_confirm(const tgen_ledger *ledger, tgen_error *err) {
    if (!ledger->path || still_named(ledger->fd, ledger->path))
        return TGEN_OK;
    return tgen_fail(err,
                     "%s was removed or replaced, so another job may have taken the output over",
                     ledger->path);
}

static bool write_durably(int fd, const char *text) {
    return dprintf(fd, "%s\n", text) > 0 && fsync(fd) == 0;
}

/* Not every file system can sync a folder. Without it, a crash brings back an older entry. */
static void sync_folder_of(const char *path) {
    char *copy = strdup(path);
    int fd = copy ? open(dirname(copy), O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(copy);
}

static tgen_status replace_file(tgen_ledger *ledger, const char *text, tgen_error *err) {
    int fd = open(ledger->next_path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0 || !try_lock(fd) || !write_durably(fd, text) ||
        rename(ledger->next_path, ledger->path) != 0) {
        tgen_error_set(err, "cannot write %s: %s", ledger->path, strerror(errno));
        if (fd >= 0)
            close(fd);
        unlink(ledger->next_path);
        return TGEN_SYSTEM_FAILED;
    }
    close(ledger->fd);
    ledger->fd = fd;
    sync_folder_of(ledger->path);
    return TGEN_OK;
}

tgen_status tgen_ledger_save(tgen_ledger *ledger, json_t *entry, tgen_error *err) {
    json_t *whole = json_pack("{si so sO}", "tgen-mpi progress", 1, "checksum", checksum(entry),
                              "entry", entry);
    char *text = json_dumps(whole, JSON_COMPACT);
    tgen_status status = text ? tgen_ledger_confirm(ledger, err) : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = replace_file(ledger, text, err);
    if (status == TGEN_OK) {
        json_decref(ledger->entry);
        ledger->entry = json_incref(entry);
    }
    free(text);
    json_decref(whole);
    json_decref(entry);
    return status;
}

void tgen_ledger_release(tgen_ledger *ledger, bool keep) {
    if (!ledger->path)
        return;
    if (still_named(ledger->fd, ledger->path)) {
        unlink(ledger->next_path);
        if (!keep || !ledger->entry)
            unlink(ledger->path);
    }
    forget(ledger);
}
