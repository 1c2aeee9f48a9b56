#include "io/loose.h"

#include "io/mpi_io.h"
#include "io/posix.h"
#include "io/record.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool tgen_output_is_folder(const tgen_output *output) {
    size_t length = strlen(output->path);
    return output->format->prefix && output->recipe && strcmp(output->path, "-") != 0 &&
           (output->array_count != 1 || (length > 0 && output->path[length - 1] == '/'));
}

/* A name with '/' needs folders, and none of those can be a file too. */
static tgen_status check_folders(const tgen_output *output, tgen_error *err) {
    json_t *files = json_pack("{sn}", TGEN_SIDECAR);
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < output->array_count && status == TGEN_OK; i++) {
        char *path = tgen_path_format("%s.%s", output->arrays[i]->name, output->format->name);
        if (json_object_set_new_nocheck(files, path, json_null()) != 0)
            status = tgen_no_memory(err);
        free(path);
    }
    for (size_t i = 0; i < output->array_count && status == TGEN_OK; i++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s", output->arrays[i]->name);
        for (char *slash; status == TGEN_OK && (slash = strrchr(folder, '/'));) {
            *slash = '\0';
            if (json_object_get(files, folder))
                status = tgen_refuse(err, "'%s' needs the folder '%s', which is a file's name too",
                                     output->arrays[i]->name, folder);
        }
    }
    json_decref(files);
    return status;
}

tgen_status tgen_loose_check(const tgen_output *output, uint64_t *overhead, tgen_error *err) {
    bool is_folder = tgen_output_is_folder(output);
    if (!is_folder && output->array_count != 1)
        return tgen_refuse(err, "one %s file holds one array, and there are %zu: use hdf5 or npz",
                           output->format->name, output->array_count);
    for (size_t i = 0; i < output->array_count; i++) {
        const char *name = output->arrays[i]->name, *slash = strrchr(name, '/');
        char prefix[TGEN_MAX_PREFIX];
        if (is_folder && (!tgen_path_stays_inside(name) ||
                          strlen(slash ? slash + 1 : name) + strlen(".npy") > NAME_MAX))
            return tgen_refuse(err, "'%s' cannot be the name of a file in a folder", name);
        *overhead += output->format->prefix(output->arrays[i], prefix);
    }
    tgen_status status = is_folder ? check_folders(output, err) : TGEN_OK;
    return status == TGEN_OK ? tgen_record_check_size(output, overhead, err) : status;
}

char *tgen_loose_path(const tgen_file *file, size_t array) {
    if (!file->is_folder)
        return strdup(file->path);
    return tgen_path_format("%s/%s.%s", file->path, file->arrays[array]->name,
                            file->record.format->name);
}

char *tgen_loose_sidecar(const tgen_file *file) {
    return tgen_path_format("%s%c" TGEN_SIDECAR, file->path, file->is_folder ? '/' : '.');
}

/* NFS reports a failed write only when the file is closed. */
static tgen_status deselect(tgen_file *file, tgen_error *err) {
    int fd = file->fd;
    file->fd = -1;
    return fd < 0 || close(fd) == 0 ? TGEN_OK : tgen_fail_errno(err, "cannot write");
}

tgen_status tgen_loose_select(tgen_file *file, size_t array, tgen_error *err) {
    if (!file->is_folder || (file->fd >= 0 && file->selected == array))
        return TGEN_OK;
    tgen_status status = deselect(file, err);
    if (status != TGEN_OK)
        return status;
    char *path = tgen_loose_path(file, array);
    if (!path)
        return tgen_no_memory(err);
    int flags = file->access == TGEN_OPEN_READ ? O_RDONLY : O_RDWR;
    file->fd = open(path, flags | O_NONBLOCK | O_CLOEXEC);
    file->selected = array;
    if (file->fd < 0)
        status = errno == ENOENT ? tgen_damaged(err, "'%s' is missing", path)
                                 : tgen_fail(err, "cannot open '%s': %s", path, strerror(errno));
    free(path);
    return status;
}

static tgen_status create_member(tgen_file *file, size_t array, const char *path, tgen_error *err) {
    tgen_status status = deselect(file, err);
    if (status == TGEN_OK)
        status = tgen_path_make_parents(path, strlen(file->path), err);
    if (status == TGEN_OK)
        status = tgen_mpi_io_create(path, &file->options, &file->fd, err);
    file->selected = array;
    return status;
}

/* Writes an array's prefix and gives its file the right length, or checks that this was done. */
static tgen_status lay_out(tgen_file *file, size_t index, tgen_error *err) {
    const tgen_array *array = file->arrays[index];
    bool repair = file->access == TGEN_OPEN_REPAIR;
    char prefix[TGEN_MAX_PREFIX], *path = tgen_loose_path(file, index);
    uint64_t offset = file->offsets[index] = file->record.format->prefix(array, prefix);
    tgen_status status = path ? TGEN_OK : tgen_no_memory(err);
    if (status == TGEN_OK && file->is_folder)
        status = file->is_new || (repair && !tgen_path_exists(path))
                     ? create_member(file, index, path, err)
                     : tgen_loose_select(file, index, err);
    free(path);
    if (status != TGEN_OK)
        return status;
    if (file->is_new) {
        status = tgen_fd_reserve(file->fd, offset + array->bytes, err);
        return status == TGEN_OK ? tgen_fd_write(file->fd, prefix, offset, 0, err) : status;
    }
    if (offset > 0)
        status = tgen_npy_expect_header(file->fd, 0, array, repair, err);
    if (status == TGEN_OK)
        status = tgen_fd_expect_size(file->fd, offset + array->bytes, repair, err);
    if (status != TGEN_OK && file->is_folder)
        tgen_error_prefix(err, "%s.%s", array->name, file->record.format->name);
    return status;
}

static tgen_status lay_out_all(tgen_file *file, tgen_error *err) {
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++)
        status = lay_out(file, i, err);
    return status;
}

tgen_status tgen_loose_stamp(tgen_file *file, tgen_error *err) {
    if (file->is_bare)
        return TGEN_OK;
    char *text = tgen_record_text(file);
    tgen_status status = text ? tgen_path_store(file->sidecar, text, err) : tgen_no_memory(err);
    free(text);
    return status;
}

/* The record comes first, so that it lists whatever a killed run leaves. */
tgen_status tgen_loose_create(tgen_file *file, tgen_error *err) {
    if (!file->is_bare) {
        file->sidecar = tgen_loose_sidecar(file);
        if (!file->sidecar)
            return tgen_no_memory(err);
    }
    tgen_status status = tgen_loose_stamp(file, err);
    return status == TGEN_OK ? lay_out_all(file, err) : status;
}

static tgen_status load_record(const char *path, tgen_record *record, json_t **json,
                               tgen_error *err) {
    char *text;
    size_t size = 0;
    tgen_status status = tgen_path_load(path, TGEN_MAX_RECORD_BYTES, &text, &size, err);
    if (status == TGEN_OK)
        status = tgen_record_parse(text, size, record, json, err);
    if (status == TGEN_OK && !record->format->prefix)
        status = tgen_damaged(err, "'%s' is not the record of npy or raw files", path);
    free(text);
    return status;
}

tgen_status tgen_loose_read_record(tgen_file *file, tgen_error *err) {
    json_t *json = NULL;
    tgen_record record = {0};
    tgen_status status = load_record(file->sidecar, &record, &json, err);
    if (status == TGEN_OK)
        file->record = record;
    else
        free(record.recipe);
    file->state = json;
    return status;
}

tgen_status tgen_loose_attach(tgen_file *file, tgen_error *err) {
    if (!file->is_folder && file->array_count != 1)
        return tgen_damaged(err, "it holds one array, but its recipe gives %zu", file->array_count);
    for (size_t i = 0; i < file->array_count && file->is_folder; i++)
        if (!tgen_path_stays_inside(file->arrays[i]->name))
            return tgen_damaged(err, "the array '%s' is outside the folder", file->arrays[i]->name);
    tgen_status status = file->is_bare ? TGEN_OK : tgen_record_attach(file, file->state, err);
    return status == TGEN_OK ? lay_out_all(file, err) : status;
}

void tgen_loose_release(tgen_file *file) { json_decref(file->state); }

bool tgen_loose_is_record(const char *path) {
    tgen_record record = {0};
    json_t *json = NULL;
    tgen_status status = load_record(path, &record, &json, NULL);
    json_decref(json);
    free(record.recipe);
    return status == TGEN_OK;
}

char *tgen_loose_pending_sidecar(const char *path) {
    char *partial = tgen_path_format("%s.partial", path);
    char *sidecar = tgen_path_format("%s.partial." TGEN_SIDECAR, path);
    tgen_record record = {0};
    json_t *json = NULL;
    if (!partial || !sidecar || tgen_path_exists(partial) ||
        load_record(sidecar, &record, &json, NULL) != TGEN_OK || !record.complete) {
        free(sidecar);
        sidecar = NULL;
    }
    json_decref(json);
    free(record.recipe);
    free(partial);
    return sidecar;
}

/* The paths that a folder's record accounts for, as keys. Those of folders end in '/'. */
static json_t *list_members(const char *sidecar) {
    json_t *members = json_object(), *json = NULL, *entry;
    tgen_record record = {0};
    size_t i;
    if (load_record(sidecar, &record, &json, NULL) == TGEN_OK)
        json_array_foreach (json_object_get(json, "arrays"), i, entry) {
            const char *name = json_string_value(json_object_get(entry, "name"));
            char *path = name ? tgen_path_format("%s.%s", name, record.format->name) : NULL;
            for (char *end = path; end && *end; end++)
                if (*end == '/' || !end[1]) {
                    char next = end[1];
                    end[1] = '\0';
                    json_object_set_new(members, path, json_true());
                    end[1] = next;
                }
            free(path);
        }
    json_decref(json);
    free(record.recipe);
    return members;
}

/* `path` ends in '/', and the members are named from its byte `root` on. Links are not followed. */
static tgen_status claim_entries(const char *path, size_t root, const json_t *members, bool remove,
                                 tgen_error *err) {
    DIR *folder = opendir(path);
    if (!folder)
        return tgen_fail(err, "cannot list '%s': %s", path, strerror(errno));
    tgen_status status = TGEN_OK;
    for (struct dirent *entry; status == TGEN_OK && (entry = readdir(folder));) {
        struct stat info;
        if (!tgen_path_stays_inside(entry->d_name) ||
            (!path[root] && strcmp(entry->d_name, TGEN_SIDECAR) == 0) ||
            fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        bool is_folder = S_ISDIR(info.st_mode);
        char *member = tgen_path_format("%s%s%s", path, entry->d_name, is_folder ? "/" : "");
        if (!member)
            status = tgen_no_memory(err);
        else if (!json_object_get(members, member + root))
            status = tgen_refuse(err,
                                 "tgen-mpi did not write '%s', so it will not replace that "
                                 "folder: move it away, or choose another folder",
                                 member);
        else if (is_folder)
            status = claim_entries(member, root, members, remove, err);
        if (status == TGEN_OK && remove && (is_folder ? rmdir(member) : unlink(member)) != 0)
            status = tgen_fail(err, "cannot remove '%s': %s", member, strerror(errno));
        free(member);
    }
    closedir(folder);
    return status;
}

tgen_status tgen_loose_claim_folder(const char *path, bool remove, tgen_error *err) {
    char *root = tgen_path_format("%s/", path);
    char *sidecar = tgen_path_format("%s/" TGEN_SIDECAR, path);
    json_t *members = sidecar ? list_members(sidecar) : NULL;
    tgen_status status = root && members ? claim_entries(root, strlen(root), members, false, err)
                                         : tgen_no_memory(err);
    if (status == TGEN_OK && remove)
        status = claim_entries(root, strlen(root), members, true, err);
    if (status == TGEN_OK && remove &&
        ((unlink(sidecar) != 0 && errno != ENOENT) || rmdir(path) != 0))
        status = tgen_fail(err, "cannot remove '%s': %s", path, strerror(errno));
    json_decref(members);
    free(sidecar);
    free(root);
    return status;
}
