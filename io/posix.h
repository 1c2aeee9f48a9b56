/* System calls that finish their job or say why not. The messages do not name the file. */
#ifndef TGEN_IO_POSIX_H
#define TGEN_IO_POSIX_H

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <string.h>

#define tgen_fail_errno(err, what) tgen_fail(err, "%s: %s", what, strerror(errno))

/* A new string, or NULL when memory runs out. */
__attribute__((format(printf, 1, 2))) char *tgen_path_format(const char *format, ...);

/* The folder that holds `path`, "." for a bare name; NULL when memory runs out. */
char *tgen_path_parent(const char *path);

/* True also for a symbolic link that leads nowhere. */
bool tgen_path_exists(const char *path);

/* Whether a relative path stays below its folder: no part of it is empty, "." or "..". */
bool tgen_path_stays_inside(const char *path);

/* Makes the missing folders of `path` that end after its first `existing` bytes. */
tgen_status tgen_path_make_parents(const char *path, size_t existing, tgen_error *err);

tgen_status tgen_path_move(const char *from, const char *to, tgen_error *err);

/* Removes a file or a link, if there is one. */
tgen_status tgen_path_remove(const char *path, tgen_error *err);

/* Makes a rename to `path` durable. */
tgen_status tgen_path_sync_parent(const char *path, tgen_error *err);

/* Makes all that this node has written to the file system of `path` durable. */
tgen_status tgen_path_sync_all(const char *path, tgen_error *err);

/* A regular file of at most `limit` bytes, with a NUL after it. Caller frees. */
tgen_status tgen_path_load(const char *path, size_t limit, char **text, size_t *size,
                           tgen_error *err);

/* Makes `text` the whole content of a file, in place, and syncs it. */
tgen_status tgen_path_store(const char *path, const char *text, tgen_error *err);

/* The end of the file before `size` bytes is TGEN_DATA_DIFFER. */
tgen_status tgen_fd_read(int fd, void *data, size_t size, uint64_t offset, tgen_error *err);
tgen_status tgen_fd_write(int fd, const void *data, size_t size, uint64_t offset, tgen_error *err);
tgen_status tgen_fd_sync(int fd, tgen_error *err);
tgen_status tgen_fd_size(int fd, uint64_t *size, tgen_error *err);

/* False where TGEN_NO_RESERVE=1 says that space is not to be claimed ahead of the data. */
bool tgen_reserves_space(void);

/* Allocates the first `size` bytes, where the file system can, and makes the file that long. */
tgen_status tgen_fd_reserve(int fd, uint64_t size, tgen_error *err);

/* A file of another length is TGEN_DATA_DIFFER, or with `repair` is given this one. */
tgen_status tgen_fd_expect_size(int fd, uint64_t size, bool repair, tgen_error *err);

/* The contiguous runs of a box in its array's bytes: one for each index of the `outer` axes. */
typedef struct {
    int outer;
    uint64_t stride[TGEN_MAX_AXES]; /* in bytes */
    uint64_t first;                 /* where the first run begins */
    uint64_t size, count;
} tgen_runs;

tgen_runs tgen_runs_of(const tgen_array *array, const tgen_box *box);

/* Move a box between dense memory and an array that begins at `offset`. */
tgen_status tgen_fd_read_box(int fd, uint64_t offset, const tgen_array *array, const tgen_box *box,
                             void *data, tgen_error *err);
tgen_status tgen_fd_write_box(int fd, uint64_t offset, const tgen_array *array, const tgen_box *box,
                              const void *data, tgen_error *err);

#endif
