/* Names on a mounted file system: finding them from any node, and making changes to them durable.
 */
#include "base/size.h"
#include "io/transport/posix.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { LUSTRE_MAGIC = 0x0BD00BD0, GPFS_MAGIC = 0x47504653, ZFS_MAGIC = 0x2FC12FC1 };

/* What the next flush has to do. It is the process's, as the page cache's dirty state is. */
static struct {
    pthread_mutex_t mutex;
    json_t *folders; /* whose names have changed, as keys */
    tgen_path last;  /* the latest of them */
    bool is_local;   /* whether that is on a disk of this node's */
    bool has_data;   /* there are files on such a disk that are not synced */
} pending = {.mutex = PTHREAD_MUTEX_INITIALIZER};

tgen_volume tgen_volume_of(const char *path) {
    static const unsigned disks[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, ZFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};
    struct statfs info;
    if (!tgen_path_can(path, TGEN_IS_MOUNTED) ||
        (statfs(path, &info) != 0 && statfs(tgen_path_parent(path).text, &info) != 0))
        return (tgen_volume){0};
    unsigned type = (unsigned)info.f_type;
    tgen_volume volume = {.is_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC,
                          .is_coherent = type == LUSTRE_MAGIC || type == GPFS_MAGIC,
                          .knows_space = info.f_blocks > 0,
                          .free_bytes = (uint64_t)info.f_bavail * (uint64_t)info.f_frsize};
    volume.is_local = volume.is_memory;
    for (size_t i = 0; i < TGEN_COUNT_OF(disks); i++)
        volume.is_local |= type == disks[i];
    /* Other file systems find room for more files as they go. */
    bool is_fixed = type == EXT4_SUPER_MAGIC || type == TMPFS_MAGIC;
    volume.free_files = is_fixed && info.f_files > 0 ? info.f_ffree : UINT64_MAX;
    return volume;
}

/* Notes that the folder of `path` has changed. True if it is on a disk of this node's, which the
 * next flush then syncs whole if it `has_data`. */
static bool note_name(const char *path, bool has_data) {
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    pthread_mutex_lock(&pending.mutex);
    if (!pending.folders || !length || strncmp(pending.last.text, path, length) != 0 ||
        pending.last.text[length]) {
        pending.last = tgen_path_parent(path);
        pending.folders = pending.folders ? pending.folders : json_object();
        const json_t *known = json_object_get(pending.folders, pending.last.text);
        pending.is_local = known ? json_is_true(known) : tgen_volume_of(pending.last.text).is_local;
        json_object_set_new_nocheck(pending.folders, pending.last.text,
                                    json_boolean(pending.is_local));
    }
    bool is_local = pending.is_local;
    pending.has_data |= is_local && has_data;
    pthread_mutex_unlock(&pending.mutex);
    return is_local;
}

bool tgen_posix_defer_sync(const char *path) { return note_name(path, true); }

/* A folder may be gone, or writable but not readable, and some file systems cannot sync one. */
static bool sync_folder(const char *path, int (*sync)(int)) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return true;
    int cause = sync(fd) == 0 ? 0 : errno;
    close(fd);
    errno = cause;
    return cause == 0 || cause == EINVAL;
}

/* For many files one call for the whole disk costs far less. It will not do for a shared file
 * system: Lustre's servers commit only on fsync, so there each file was synced as it was put. */
tgen_status tgen_posix_flush(const char *folder, tgen_error *err) {
    enum { MANY_FOLDERS = 64 };
    pthread_mutex_lock(&pending.mutex);
    json_t *folders = pending.folders, *is_local;
    bool whole = pending.has_data || json_object_size(folders) >= MANY_FOLDERS, synced = true;
    pending.folders = NULL;
    pending.has_data = false;
    pthread_mutex_unlock(&pending.mutex);
    dev_t last_disk = 0;
    const char *path;
    json_object_foreach (folders, path, is_local) {
        struct stat info;
        if (!whole || !json_is_true(is_local)) {
            synced = synced && sync_folder(path, fsync);
        } else if (stat(path, &info) == 0 && info.st_dev != last_disk) {
            synced = synced && sync_folder(path, syncfs);
            last_disk = info.st_dev;
        }
    }
    tgen_status status =
        synced ? TGEN_OK : tgen_fail(err, "cannot sync '%s': %s", folder, strerror(errno));
    json_decref(folders);
    return status;
}

/* Opening a folder makes NFS look at it again. Others ask again only about a name that is to be
 * made, and link() asks so before it refuses to link a folder. */
void tgen_posix_refresh(const char *path) {
    tgen_path parent = tgen_path_parent(path);
    int fd = open(parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && strlen(parent.text) < strlen(path)) {
        tgen_posix_refresh(parent.text);
        fd = open(parent.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (fd >= 0)
        close(fd);
    int refused = link("/", path);
    (void)refused;
}

tgen_status tgen_posix_make_folder(const char *path, tgen_error *err) {
    int made = mkdir(path, 0777);
    if (made != 0 && errno == ENOENT) {
        tgen_path parent = tgen_path_parent(path);
        if (strlen(parent.text) < strlen(path) &&
            tgen_posix_make_folder(parent.text, NULL) == TGEN_OK)
            made = mkdir(path, 0777);
    }
    if (made != 0 && errno != EEXIST)
        return tgen_fail(err, "cannot make the folder '%s': %s", path, strerror(errno));
    if (made == 0)
        note_name(tgen_path_beside(path, "").text, false);
    return TGEN_OK;
}

static int open_finding(const char *path, int flags) {
    int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd >= 0 || (errno != ENOENT && errno != ESTALE))
        return fd;
    if (flags & O_CREAT)
        (void)tgen_posix_make_folder(tgen_path_parent(path).text, NULL);
    else
        tgen_posix_refresh(path);
    return open(path, flags | O_CLOEXEC, 0666);
}

/* What has the name is removed, and never written through: it may be a link. */
static int create(const char *path, int flags) {
    int fd = open_finding(path, flags);
    return fd < 0 && errno == EEXIST && unlink(path) == 0 ? open_finding(path, flags) : fd;
}

int tgen_posix_open_path(const char *path, int flags) {
    if (!(flags & O_CREAT))
        return open_finding(path, flags);
    int fd = create(path, flags);
    if (fd >= 0)
        note_name(path, false);
    return fd;
}

static tgen_status write_whole(const char *path, const void *data, size_t size, bool quickly,
                               tgen_error *err) {
    int fd = create(path, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return tgen_fail_errno(err, "cannot create");
    tgen_status status = tgen_fd_write(fd, data, size, 0, err);
    if (status == TGEN_OK && !(quickly && tgen_posix_defer_sync(path)) && fsync(fd) != 0)
        status = tgen_fail_errno(err, "cannot sync");
    if (close(fd) != 0 && status == TGEN_OK)
        status = tgen_fail_errno(err, "cannot write");
    if (status != TGEN_OK)
        unlink(path);
    return status;
}

tgen_status tgen_posix_put(const char *path, const void *data, size_t size, tgen_put_mode mode,
                           tgen_error *err) {
    tgen_status status;
    if (mode == TGEN_PUT_QUICKLY) {
        status = write_whole(path, data, size, true, err);
    } else {
        tgen_path next = tgen_path_of("%s~", path);
        status = write_whole(next.text, data, size, false, err);
        if (status == TGEN_OK &&
            (rename(next.text, path) != 0 || !sync_folder(tgen_path_parent(path).text, fsync)))
            status = tgen_fail_errno(err, "cannot write");
    }
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", path);
    return status;
}

static tgen_status describe(int failed, const struct stat *info, const char *path,
                            tgen_entry *entry, tgen_error *err) {
    *entry = (tgen_entry){TGEN_MISSING, 0};
    if (failed && errno != ENOENT && errno != ENOTDIR)
        return tgen_fail(err, "cannot look at '%s': %s", path, strerror(errno));
    if (!failed)
        *entry = (tgen_entry){S_ISREG(info->st_mode)   ? TGEN_FILE
                              : S_ISDIR(info->st_mode) ? TGEN_FOLDER
                              : S_ISLNK(info->st_mode) ? TGEN_LINK
                                                       : TGEN_DEVICE,
                              (uint64_t)info->st_size};
    return TGEN_OK;
}

tgen_status tgen_posix_look(const char *path, tgen_entry *entry, tgen_error *err) {
    struct stat info;
    return describe(lstat(path, &info), &info, path, entry, err);
}

tgen_status tgen_posix_find(const char *path, tgen_entry *entry, tgen_error *err) {
    struct stat info;
    int failed = stat(path, &info);
    if (failed) {
        tgen_posix_refresh(path);
        failed = stat(path, &info);
    }
    return describe(failed, &info, path, entry, err);
}

tgen_status tgen_posix_list(const char *folder, tgen_visitor *visit, void *self, tgen_error *err) {
    DIR *stream = opendir(folder);
    if (!stream)
        return tgen_fail(err, "cannot list '%s': %s", folder, strerror(errno));
    tgen_status status = TGEN_OK;
    for (struct dirent *found; status == TGEN_OK && (found = readdir(stream));) {
        if (!tgen_path_stays_inside(found->d_name))
            continue;
        tgen_entry entry = tgen_path_look(tgen_path_in(folder, found->d_name).text);
        if (entry.kind != TGEN_MISSING)
            status = visit(self, found->d_name, entry.kind, err);
    }
    closedir(stream);
    return status;
}

tgen_status tgen_posix_remove(const char *path, tgen_error *err) {
    int failed = remove(path);
    if (failed && errno == ENOENT) {
        tgen_posix_refresh(path);
        failed = remove(path);
    }
    if (failed && errno != ENOENT && errno != ENOTDIR)
        return tgen_fail(err, "cannot remove '%s': %s", path, strerror(errno));
    if (!failed)
        note_name(path, false);
    return TGEN_OK;
}

tgen_status tgen_posix_move(const char *from, const char *to, tgen_error *err) {
    int failed = rename(from, to);
    if (failed && errno == ENOENT) {
        tgen_posix_refresh(from);
        (void)tgen_posix_make_folder(tgen_path_parent(to).text, NULL);
        failed = rename(from, to);
    }
    if (failed)
        return tgen_fail(err, "cannot rename '%s' to '%s': %s", from, to, strerror(errno));
    note_name(from, false);
    note_name(to, false);
    return TGEN_OK;
}
