#include "io/posix.h"

#include "base/text.h"
#include "io/io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

char *tgen_path_format(const char *format, ...) {
    char *path;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&path, format, args);
    va_end(args);
    return length < 0 ? NULL : path;
}

char *tgen_path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? strndup(path, (size_t)(slash - path) + (slash == path)) : strdup(".");
}

bool tgen_path_exists(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

bool tgen_path_stays_inside(const char *path) {
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

tgen_status tgen_path_make_parents(const char *path, size_t existing, tgen_error *err) {
    char *folder = strdup(path);
    tgen_status status = folder ? TGEN_OK : tgen_no_memory(err);
    for (size_t i = existing + 1; status == TGEN_OK && i < strlen(path); i++) {
        if (path[i] != '/')
            continue;
        folder[i] = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            status = tgen_fail(err, "cannot make the folder '%s': %s", folder, strerror(errno));
        folder[i] = '/';
    }
    free(folder);
    return status;
}

tgen_status tgen_path_move(const char *from, const char *to, tgen_error *err) {
    if (rename(from, to) != 0)
        return tgen_fail(err, "cannot rename '%s' to '%s': %s", from, to, strerror(errno));
    return TGEN_OK;
}

tgen_status tgen_path_remove(const char *path, tgen_error *err) {
    if (unlink(path) != 0 && errno != ENOENT)
        return tgen_fail(err, "cannot remove '%s': %s", path, strerror(errno));
    return TGEN_OK;
}

tgen_status tgen_path_sync_parent(const char *path, tgen_error *err) {
    char *parent = tgen_path_parent(path);
    if (!parent)
        return tgen_no_memory(err);
    /* A folder may be writable but not readable, and some file systems cannot sync one. */
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(parent);
    if (fd < 0)
        return TGEN_OK;
    tgen_status status =
        fsync(fd) == 0 || errno == EINVAL ? TGEN_OK : tgen_fail_errno(err, "cannot sync");
    close(fd);
    return status;
}

tgen_status tgen_path_sync_all(const char *path, tgen_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    tgen_status status = fd >= 0 && syncfs(fd) == 0 ? TGEN_OK : tgen_fail_errno(err, "cannot sync");
    if (fd >= 0)
        close(fd);
    return status;
}

tgen_status tgen_path_load(const char *path, size_t limit, char **text, size_t *size,
                           tgen_error *err) {
    *text = NULL;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return tgen_refuse(err, "cannot open '%s': %s", path, strerror(errno));
    uint64_t length = 0;
    tgen_status status = tgen_fd_size(fd, &length, err);
    if (status == TGEN_OK && length > limit)
        status = tgen_refuse(err, "'%s' is larger than the limit of %zu bytes", path, limit);
    if (status == TGEN_OK) {
        *text = calloc(length + 1, 1);
        *size = length;
        status = *text ? tgen_fd_read(fd, *text, length, 0, err) : tgen_no_memory(err);
    }
    close(fd);
    return status;
}

tgen_status tgen_path_store(const char *path, const char *text, tgen_error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return tgen_fail(err, "cannot write '%s': %s", path, strerror(errno));
    tgen_status status = tgen_fd_write(fd, text, strlen(text), 0, err);
    if (status == TGEN_OK)
        status = tgen_fd_expect_size(fd, strlen(text), true, err);
    if (status == TGEN_OK)
        status = tgen_fd_sync(fd, err);
    close(fd);
    return status;
}

tgen_status tgen_fd_read(int fd, void *data, size_t size, uint64_t offset, tgen_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return tgen_damaged(err, "truncated: there is no byte %" PRIu64, offset + done);
        if (got < 0 && errno != EINTR)
            return tgen_fail_errno(err, "cannot read");
        done += got > 0 ? (size_t)got : 0;
    }
    return TGEN_OK;
}

tgen_status tgen_fd_write(int fd, const void *data, size_t size, uint64_t offset, tgen_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (put == 0)
            return tgen_fail(err, "cannot write: the file system took no bytes");
        if (put < 0 && errno != EINTR)
            return tgen_fail_errno(err, "cannot write");
        done += put > 0 ? (size_t)put : 0;
    }
    return TGEN_OK;
}

tgen_status tgen_fd_sync(int fd, tgen_error *err) {
    return fsync(fd) == 0 ? TGEN_OK : tgen_fail_errno(err, "cannot sync");
}

tgen_status tgen_fd_size(int fd, uint64_t *size, tgen_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0)
        return tgen_fail_errno(err, "cannot read");
    *size = (uint64_t)info.st_size;
    return S_ISREG(info.st_mode) ? TGEN_OK : tgen_refuse(err, "it is not a regular file");
}

bool tgen_reserves_space(void) {
    const char *skip = getenv("TGEN_NO_RESERVE");
    return !skip || strcmp(skip, "1") != 0;
}

/* ext4 allocates until it is full before it fails, which would starve others for a moment. */
static tgen_status check_room(int fd, uint64_t size, tgen_error *err) {
    enum { HARMLESS_BYTES = 16 << 20, STAT_BLOCK = 512 };
    struct statvfs disk;
    struct stat info;
    if (size < HARMLESS_BYTES || fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0 ||
        fstat(fd, &info) != 0)
        return TGEN_OK;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize + (uint64_t)info.st_blocks * STAT_BLOCK;
    if (size <= room)
        return TGEN_OK;
    return tgen_fail(err, "cannot reserve %s, as only %s is free: %s", tgen_text_of_size(size).text,
                     tgen_text_of_size(room).text, strerror(ENOSPC));
}

tgen_status tgen_fd_reserve(int fd, uint64_t size, tgen_error *err) {
    if (tgen_reserves_space() && check_room(fd, size, err) != TGEN_OK)
        return TGEN_SYSTEM_FAILED;
    int failure = EOPNOTSUPP;
    /* Not posix_fallocate, which writes to every block where the file system cannot allocate. */
    if (size > 0 && tgen_reserves_space())
        do
            failure = fallocate(fd, 0, 0, (off_t)size) == 0 ? 0 : errno;
        while (failure == EINTR);
    if (failure == EOPNOTSUPP || failure == ENOSYS)
        failure = ftruncate(fd, (off_t)size) == 0 ? 0 : errno;
    if (failure)
        return tgen_fail(err, "cannot reserve %s: %s", tgen_text_of_size(size).text,
                         strerror(failure));
    return TGEN_OK;
}

tgen_status tgen_fd_expect_size(int fd, uint64_t size, bool repair, tgen_error *err) {
    uint64_t actual = 0;
    tgen_status status = tgen_fd_size(fd, &actual, err);
    if (status != TGEN_OK || actual == size)
        return status;
    if (repair)
        return ftruncate(fd, (off_t)size) == 0 ? TGEN_OK : tgen_fail_errno(err, "cannot resize");
    return tgen_damaged(err, "%s: it has %" PRIu64 " bytes and should have %" PRIu64,
                        actual < size ? "truncated" : "too long", actual, size);
}

tgen_runs tgen_runs_of(const tgen_array *array, const tgen_box *box) {
    tgen_runs runs = {.outer = array->ndim, .size = array->item_bytes, .count = 1};
    uint64_t stride = array->item_bytes;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        runs.stride[axis] = stride;
        runs.first += box->start[axis] * stride;
        if (runs.size == stride) {
            runs.size *= box->count[axis];
            runs.outer = axis;
        } else {
            runs.count *= box->count[axis];
        }
        stride *= array->shape[axis];
    }
    if (runs.size == 0)
        runs.count = 0;
    return runs;
}

static uint64_t run_offset(const tgen_runs *runs, const tgen_box *box, uint64_t index) {
    uint64_t offset = runs->first;
    for (int axis = runs->outer - 1; axis >= 0; axis--) {
        offset += index % box->count[axis] * runs->stride[axis];
        index /= box->count[axis];
    }
    return offset;
}

tgen_status tgen_fd_read_box(int fd, uint64_t offset, const tgen_array *array, const tgen_box *box,
                             void *data, tgen_error *err) {
    tgen_runs runs = tgen_runs_of(array, box);
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < runs.count && status == TGEN_OK; i++)
        status = tgen_fd_read(fd, (char *)data + i * runs.size, runs.size,
                              offset + run_offset(&runs, box, i), err);
    return status;
}

tgen_status tgen_fd_write_box(int fd, uint64_t offset, const tgen_array *array, const tgen_box *box,
                              const void *data, tgen_error *err) {
    tgen_runs runs = tgen_runs_of(array, box);
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < runs.count && status == TGEN_OK; i++)
        status = tgen_fd_write(fd, (const char *)data + i * runs.size, runs.size,
                               offset + run_offset(&runs, box, i), err);
    return status;
}
