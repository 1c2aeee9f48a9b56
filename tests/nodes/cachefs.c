/* cachefs SERVER MOUNT: one node's view of the folder SERVER, as stale as NFS is allowed to be.
 *
 * - The node reads all of a file when it opens or locks it, and sees no later change by others.
 * - What it writes reaches the server at fsync, close or unlock, in whole pages. Only direct
 *   writes, and those under a lock on a range, go at once and byte for byte.
 * - A name that was absent stays so until the node opens or changes the folder that holds it.
 *
 * The kernel caches nothing, so none of this depends on timing. Files must fit in memory. */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fuse.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { PAGE = 4096 };

typedef struct copy { /* of a file that is open on this node */
    struct copy *next;
    ino_t inode;
    int users;
    size_t size, room;
    char *bytes;
    bool *dirty; /* for each page */
} copy;

typedef struct {
    int fd; /* the server's file, which holds the locks */
    bool range_locked;
    copy *copy;
} handle;

typedef struct absence {
    struct absence *next;
    char path[];
} absence;

typedef struct fuse_file_info file_info;

static int server;
static copy *copies;
static absence *absences;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void enter(void) { pthread_mutex_lock(&mutex); }

static int leave(int result) {
    pthread_mutex_unlock(&mutex);
    return result;
}

static void *needed(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static int outcome(long result) { return result < 0 ? -errno : (int)result; }

static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static handle *handle_of(const file_info *info) { return (handle *)(uintptr_t)info->fh; }

/* Forgets the names in the folder that is the first `length` bytes of `path`. */
static void forget_absences(const char *path, size_t length) {
    for (absence **link = &absences, *name; (name = *link);) {
        if (strrchr(name->path, '/') == name->path + length && !memcmp(name->path, path, length)) {
            *link = name->next;
            free(name);
        } else {
            link = &name->next;
        }
    }
}

/* After a call that makes or removes `path`, or tries to. */
static int changed(const char *path, long result) {
    int status = outcome(result);
    enter();
    forget_absences(path, (size_t)(strrchr(path, '/') - path));
    return leave(status);
}

static void extend(copy *file, size_t size) {
    if (size >= file->room) {
        size_t room = (size / PAGE * 3 / 2 + 1) * PAGE;
        file->bytes = needed(realloc(file->bytes, room));
        file->dirty = needed(realloc(file->dirty, room / PAGE));
        memset(file->dirty + file->room / PAGE, 0, (room - file->room) / PAGE);
        file->room = room;
    }
    if (size > file->size) {
        memset(file->bytes + file->size, 0, size - file->size);
        file->size = size;
    }
}

static int write_back(const handle *open) {
    copy *file = open->copy;
    for (size_t at = 0; at < file->size; at += PAGE) {
        size_t size = file->size - at < PAGE ? file->size - at : PAGE;
        if (file->dirty[at / PAGE] && pwrite(open->fd, file->bytes + at, size, (off_t)at) < 0)
            return -errno;
        file->dirty[at / PAGE] = false;
    }
    return 0;
}

static int revalidate(const handle *open) {
    struct stat facts;
    if (write_back(open) != 0 || fstat(open->fd, &facts) != 0)
        return -errno;
    copy *file = open->copy;
    file->size = 0;
    extend(file, (size_t)facts.st_size);
    return pread(open->fd, file->bytes, file->size, 0) < 0 ? -errno : 0;
}

static copy *copy_of(ino_t inode) {
    copy *file = copies;
    while (file && file->inode != inode)
        file = file->next;
    return file;
}

static int on_getattr(const char *path, struct stat *facts, file_info *info) {
    enter();
    for (const absence *name = absences; name && !info; name = name->next)
        if (strcmp(name->path, path) == 0)
            return leave(-ENOENT);
    int status = outcome(info ? fstat(handle_of(info)->fd, facts)
                              : fstatat(server, relative(path), facts, AT_SYMLINK_NOFOLLOW));
    const copy *file = status == 0 ? copy_of(facts->st_ino) : NULL;
    if (file)
        facts->st_size = (off_t)file->size;
    if (status == -ENOENT) {
        absence *name = needed(malloc(sizeof *name + strlen(path) + 1));
        memcpy(name->path, path, strlen(path) + 1);
        name->next = absences;
        absences = name;
    }
    return leave(status);
}

static int open_file(const char *path, mode_t mode, file_info *info) {
    struct stat facts;
    int fd =
        openat(server, relative(path), O_RDWR | (info->flags & (O_CREAT | O_EXCL | O_TRUNC)), mode);
    if (fd < 0 || fstat(fd, &facts) != 0)
        return -errno;
    enter();
    copy *file = copy_of(facts.st_ino);
    if (!file) {
        file = needed(malloc(sizeof *file));
        *file = (copy){.next = copies, .inode = facts.st_ino};
        copies = file;
    }
    file->users++;
    handle *open = needed(malloc(sizeof *open));
    *open = (handle){.fd = fd, .copy = file};
    info->fh = (uintptr_t)open;
    return leave(revalidate(open));
}

static int on_open(const char *path, file_info *info) { return open_file(path, 0, info); }

static int on_create(const char *path, mode_t mode, file_info *info) {
    changed(path, 0);
    return open_file(path, mode, info);
}

static int on_release(const char *path, file_info *info) {
    handle *open = handle_of(info);
    copy *file = open->copy, **link = &copies;
    enter();
    if (file && --file->users == 0) {
        while (*link != file)
            link = &(*link)->next;
        *link = file->next;
        free(file->bytes);
        free(file->dirty);
        free(file);
    }
    close(open->fd);
    free(open);
    return leave(0);
}

static int on_read(const char *path, char *out, size_t size, off_t at, file_info *info) {
    const handle *open = handle_of(info);
    const copy *file = open->copy;
    enter();
    if (info->flags & O_DIRECT)
        return leave(write_back(open) ? -errno : outcome(pread(open->fd, out, size, at)));
    if ((size_t)at >= file->size)
        return leave(0);
    if (size > file->size - (size_t)at)
        size = file->size - (size_t)at;
    memcpy(out, file->bytes + at, size);
    return leave((int)size);
}

static int on_write(const char *path, const char *bytes, size_t size, off_t at, file_info *info) {
    const handle *open = handle_of(info);
    copy *file = open->copy;
    enter();
    extend(file, (size_t)at + size);
    memcpy(file->bytes + at, bytes, size);
    if (open->range_locked || (info->flags & O_DIRECT))
        return leave(outcome(pwrite(open->fd, bytes, size, at)));
    for (size_t page = (size_t)at / PAGE; page * PAGE < (size_t)at + size; page++)
        file->dirty[page] = true;
    return leave((int)size);
}

static int on_flush(const char *path, file_info *info) {
    enter();
    return leave(write_back(handle_of(info)));
}

static int on_fsync(const char *path, int data_only, file_info *info) {
    return on_flush(path, info);
}

static int on_truncate(const char *path, off_t size, file_info *info) {
    file_info own = {0};
    int status = info ? 0 : on_open(path, &own);
    if (status != 0)
        return status;
    const handle *open = handle_of(info ? info : &own);
    enter();
    status = leave(write_back(open) || ftruncate(open->fd, size) ? -errno : revalidate(open));
    if (!info)
        on_release(path, &own);
    return status;
}

static int on_lock(const char *path, file_info *info, int command, struct flock *range) {
    handle *open = handle_of(info);
    struct flock wanted = *range;
    wanted.l_pid = 0;
    if (command == F_GETLK) {
        int status = outcome(fcntl(open->fd, F_OFD_GETLK, &wanted));
        range->l_type = wanted.l_type;
        return status;
    }
    if (on_flush(path, info) != 0 ||
        fcntl(open->fd, command == F_SETLKW ? F_OFD_SETLKW : F_OFD_SETLK, &wanted) != 0)
        return -errno;
    enter();
    open->range_locked = range->l_type != F_UNLCK && (range->l_start || range->l_len);
    return leave(range->l_type == F_UNLCK ? 0 : revalidate(open));
}

static int on_flock(const char *path, file_info *info, int operation) {
    return outcome(flock(handle_of(info)->fd, operation));
}

static int on_opendir(const char *path, file_info *info) {
    int fd = openat(server, relative(path), O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return -errno;
    handle *open = needed(malloc(sizeof *open));
    *open = (handle){.fd = fd};
    info->fh = (uintptr_t)open;
    enter();
    forget_absences(path, path[1] ? strlen(path) : 0);
    return leave(0);
}

static int on_readdir(const char *path, void *list, fuse_fill_dir_t add, off_t at, file_info *info,
                      enum fuse_readdir_flags flags) {
    DIR *folder = fdopendir(openat(handle_of(info)->fd, ".", O_RDONLY));
    if (!folder)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(folder));)
        add(list, entry->d_name, &(struct stat){.st_ino = entry->d_ino}, 0, 0);
    return closedir(folder);
}

static int on_mkdir(const char *path, mode_t mode) {
    return changed(path, mkdirat(server, relative(path), mode));
}

static int on_unlink(const char *path) {
    return changed(path, unlinkat(server, relative(path), 0));
}

static int on_rmdir(const char *path) {
    return changed(path, unlinkat(server, relative(path), AT_REMOVEDIR));
}

/* NFS has no RENAME_NOREPLACE or RENAME_EXCHANGE. */
static int on_rename(const char *from, const char *to, unsigned flags) {
    if (flags)
        return -EINVAL;
    changed(from, 0);
    return changed(to, renameat(server, relative(from), server, relative(to)));
}

static int on_link(const char *from, const char *to) {
    return changed(to, linkat(server, relative(from), server, relative(to), 0));
}

static int on_chmod(const char *path, mode_t mode, file_info *info) {
    return outcome(info ? fchmod(handle_of(info)->fd, mode)
                        : fchmodat(server, relative(path), mode, 0));
}

static int on_statfs(const char *path, struct statvfs *facts) {
    return outcome(fstatvfs(server, facts));
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->direct_io = config->use_ino = config->nullpath_ok = 1;
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 0;
    return NULL;
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {.init = on_init,
                                                      .getattr = on_getattr,
                                                      .open = on_open,
                                                      .create = on_create,
                                                      .release = on_release,
                                                      .read = on_read,
                                                      .write = on_write,
                                                      .flush = on_flush,
                                                      .fsync = on_fsync,
                                                      .truncate = on_truncate,
                                                      .lock = on_lock,
                                                      .flock = on_flock,
                                                      .opendir = on_opendir,
                                                      .readdir = on_readdir,
                                                      .releasedir = on_release,
                                                      .mkdir = on_mkdir,
                                                      .unlink = on_unlink,
                                                      .rmdir = on_rmdir,
                                                      .rename = on_rename,
                                                      .link = on_link,
                                                      .chmod = on_chmod,
                                                      .statfs = on_statfs};
    if (argc != 3 || (server = open(argv[1], O_RDONLY | O_DIRECTORY)) < 0) {
        fprintf(stderr, "Usage: cachefs SERVER MOUNT, which are both folders\n");
        return 2;
    }
    return fuse_main(2, ((char *[]){argv[0], argv[2], NULL}), &operations, NULL);
}
