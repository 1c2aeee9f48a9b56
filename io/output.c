/* An output's names: the final one, the partial one, and the way from one to the other. */
#include "base/size.h"
#include "io/loose.h"
#include "io/mpi_io.h"
#include "io/posix.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char final[PATH_MAX], partial[PATH_MAX], sidecar[PATH_MAX], partial_sidecar[PATH_MAX];
    char old[PATH_MAX]; /* where a folder waits while it is being replaced */
} output_names;

static const char longest_suffix[] = ".partial." TGEN_SIDECAR;

static bool is_stdout(const tgen_output *output) { return strcmp(output->path, "-") == 0; }

static int length_without_slashes(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return (int)length;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static tgen_status names_of(const tgen_output *output, output_names *names, tgen_error *err) {
    const char *path = output->path;
    int length = length_without_slashes(path);
    snprintf(names->final, PATH_MAX, "%.*s", length, path);
    snprintf(names->partial, PATH_MAX, "%.*s.partial", length, path);
    snprintf(names->sidecar, PATH_MAX, "%.*s." TGEN_SIDECAR, length, path);
    snprintf(names->partial_sidecar, PATH_MAX, "%.*s%s", length, path, longest_suffix);
    snprintf(names->old, PATH_MAX, "%.*s.partial.old", length, path);
    if ((size_t)length + sizeof longest_suffix > PATH_MAX ||
        strlen(base_name(names->partial_sidecar)) > NAME_MAX)
        return tgen_refuse(err, "the output's name is too long: with '%s' it must fit %d bytes",
                           longest_suffix, NAME_MAX);
    if (!tgen_path_stays_inside(base_name(names->final)))
        return tgen_refuse(err, "'%s' does not name a new file or folder", path);
    return TGEN_OK;
}

static tgen_status check_stdout(const tgen_output *output, tgen_error *err) {
    if (output->format != &tgen_raw)
        return tgen_refuse(err, "standard output takes only raw bytes, not %s",
                           output->format->name);
    if (output->array_count != 1)
        return tgen_refuse(err, "standard output takes one array, and there are %zu: write a file",
                           output->array_count);
    return TGEN_OK;
}

tgen_status tgen_output_check(const tgen_output *output, uint64_t *bytes, tgen_error *err) {
    const tgen_io_options *options = &output->options;
    if (!output->format->has_layouts && (options->chunk_ndim || options->deflate || options->align))
        return tgen_refuse(err, "--chunks, --deflate and --align are for hdf5, not %s",
                           output->format->name);
    if (output->recipe && (size_t)length_without_slashes(output->path) < strlen(output->path) &&
        !tgen_output_is_folder(output))
        return tgen_refuse(err, "'%s' names a folder, but %s makes one file", output->path,
                           output->format->name);
    *bytes = 0;
    tgen_status status = tgen_mpi_io_check_hints(options, err);
    if (status == TGEN_OK)
        status = is_stdout(output) ? check_stdout(output, err)
                                   : output->format->check(output, bytes, err);
    for (size_t i = 0; i < output->array_count && status == TGEN_OK; i++)
        if (!tgen_size_add(*bytes, output->arrays[i]->bytes, bytes) ||
            (*bytes > INT64_MAX && !is_stdout(output)))
            status =
                tgen_refuse(err, "the output would exceed the 2^63 bytes that a file can hold");
    return status;
}

bool tgen_output_is_sequential(const tgen_output *output) {
    return is_stdout(output) || output->format->append;
}

char *tgen_output_partial(const tgen_output *output) {
    return tgen_path_format("%.*s.partial", length_without_slashes(output->path), output->path);
}

static bool is_folder(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static tgen_status remove_ours(const char *path, tgen_error *err) {
    return is_folder(path) ? tgen_loose_claim_folder(path, true, err) : tgen_path_remove(path, err);
}

static bool is_empty_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    struct dirent *entry;
    while ((entry = readdir(folder)) && !tgen_path_stays_inside(entry->d_name))
        continue;
    closedir(folder);
    return !entry;
}

static tgen_status inspect_parent(const char *path, struct stat *info, tgen_error *err) {
    char *parent = tgen_path_parent(path);
    if (!parent)
        return tgen_no_memory(err);
    tgen_status status = TGEN_OK;
    if (stat(parent, info) != 0 && errno == ENOENT)
        status =
            tgen_refuse(err, "cannot write '%s': the folder '%s' does not exist", path, parent);
    else if (stat(parent, info) == 0 && !S_ISDIR(info->st_mode))
        status = tgen_refuse(err, "cannot write '%s': '%s' is not a folder", path, parent);
    else if (access(parent, W_OK | X_OK) != 0)
        status = tgen_refuse(err, "cannot write in the folder '%s': %s", parent, strerror(errno));
    free(parent);
    return status;
}

static tgen_status inspect_final(const tgen_output *output, const char *path, bool replace,
                                 tgen_error *err) {
    struct stat parent, info;
    tgen_status status = inspect_parent(path, &parent, err);
    if (status != TGEN_OK || !tgen_path_exists(path))
        return status;
    if (stat(path, &info) != 0) /* a link that leads nowhere */
        info.st_mode = S_IFREG;
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return tgen_refuse(err, "'%s' is not a regular file: use -o - or --digest-only", path);
    if (S_ISDIR(info.st_mode)) {
        bool empty = is_empty_folder(path);
        if (!is_folder(path) || info.st_dev != parent.st_dev)
            return tgen_refuse(err, "'%s' is a link or mount point: name an output inside it",
                               path);
        if (empty && tgen_output_is_folder(output))
            return TGEN_OK;
        if (!tgen_output_is_folder(output) &&
            (empty || tgen_loose_claim_folder(path, false, NULL) != TGEN_OK))
            return tgen_refuse(err, "'%s' is a folder: name a file inside it", path);
        status = tgen_loose_claim_folder(path, false, err);
    }
    if (status == TGEN_OK && !replace)
        status = tgen_refuse(err, "'%s' exists: --force replaces it", path);
    return status;
}

/* Publishing replaces or removes what has this name in any format, as it would pass for the record.
 */
static tgen_status inspect_sidecar(const char *path, bool replace, tgen_error *err) {
    if (is_folder(path))
        return tgen_refuse(err, "the folder '%s' has the name of the output's record", path);
    if (!replace && tgen_path_exists(path) && !tgen_loose_is_record(path))
        return tgen_refuse(err, "'%s' has the name of the output's record: --force replaces it",
                           path);
    return TGEN_OK;
}

static tgen_status inspect_names(const tgen_output *output, const output_names *names, bool replace,
                                 tgen_error *err) {
    tgen_status status = inspect_final(output, names->final, replace, err);
    return status == TGEN_OK ? inspect_sidecar(names->sidecar, replace, err) : status;
}

tgen_status tgen_output_inspect(const tgen_output *output, bool replace, tgen_error *err) {
    /* Open MPI's launcher gives its ranks a terminal, wherever its own output goes. */
    if (is_stdout(output))
        return isatty(STDOUT_FILENO) && !getenv("OMPI_COMM_WORLD_SIZE")
                   ? tgen_refuse(err, "standard output is a terminal: redirect it, or name a file")
                   : TGEN_OK;
    output_names names;
    tgen_status status = names_of(output, &names, err);
    return status == TGEN_OK ? inspect_names(output, &names, replace, err) : status;
}

tgen_status tgen_output_discard(const tgen_output *output, tgen_error *err) {
    if (is_stdout(output))
        return TGEN_OK;
    output_names names;
    tgen_status status = names_of(output, &names, err);
    if (status != TGEN_OK)
        return status;
    char *pending = tgen_loose_pending_sidecar(names.final);
    status = pending ? tgen_path_move(pending, names.sidecar, err)
                     : remove_ours(names.partial_sidecar, err);
    free(pending);
    return status == TGEN_OK ? remove_ours(names.partial, err) : status;
}

/* No rename replaces a folder that has files, so the old output steps aside first. */
static tgen_status swap_in(const output_names *names, tgen_error *err) {
    bool step_aside =
        tgen_path_exists(names->final) && (is_folder(names->final) || is_folder(names->partial));
    tgen_status status = step_aside ? remove_ours(names->old, err) : TGEN_OK;
    if (status == TGEN_OK && step_aside)
        status = tgen_path_move(names->final, names->old, err);
    if (status != TGEN_OK)
        return status;
    status = tgen_path_move(names->partial, names->final, err);
    if (status != TGEN_OK && step_aside)
        (void)tgen_path_move(names->old, names->final, NULL);
    return status;
}

tgen_status tgen_output_publish(const tgen_output *output, bool replace, tgen_error *err) {
    if (is_stdout(output))
        return TGEN_OK;
    output_names names;
    tgen_status status = names_of(output, &names, err);
    if (status == TGEN_OK)
        status = inspect_names(output, &names, replace, err);
    if (status == TGEN_OK)
        status = swap_in(&names, err);
    if (status == TGEN_OK)
        status = output->format->prefix && !tgen_output_is_folder(output)
                     ? tgen_path_move(names.partial_sidecar, names.sidecar, err)
                     : remove_ours(names.sidecar, err);
    if (status == TGEN_OK)
        status = tgen_path_sync_parent(names.final, err);
    return status == TGEN_OK ? remove_ours(names.old, err) : status;
}
