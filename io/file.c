/* The life of an open file. Rank 0 does what concerns the header, and the others then join it. */
#include "io/hdf5_support.h"
#include "io/loose.h"
#include "io/mpi_io.h"
#include "io/posix.h"
#include "run/world.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void tgen_io_prepare(void) {
    tgen_mpi_io_prepare();
    tgen_hdf5_prepare();
}

tgen_status tgen_file_blame(const tgen_file *file, tgen_status status, tgen_error *err) {
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", file->is_stdout ? "standard output" : file->path);
    return status;
}

static tgen_status agree(const tgen_file *file, tgen_status status, tgen_error *err) {
    return file->ranks > 1 ? tgen_agree(file->comm, status, err) : status;
}

/* Agreed. Takes over `path`. */
static tgen_status file_new(char *path, tgen_access access, const tgen_io_options *options,
                            MPI_Comm comm, tgen_file **made, tgen_error *err) {
    tgen_file *file = path ? malloc(sizeof *file) : NULL;
    tgen_status status = file ? TGEN_OK : tgen_no_memory(err);
    if (tgen_ranks(comm) > 1)
        status = tgen_agree(comm, status, err);
    if (!file || status != TGEN_OK) {
        free(file);
        free(path);
        return TGEN_SYSTEM_FAILED;
    }
    *file = (tgen_file){.path = path,
                        .access = access,
                        .options = options ? *options : (tgen_io_options){0},
                        .comm = comm,
                        .rank = tgen_rank(comm),
                        .ranks = tgen_ranks(comm),
                        .fd = -1,
                        .shared = MPI_FILE_NULL};
    file->options.aggregate |= file->options.deflate > 0;
    *made = file;
    return TGEN_OK;
}

static tgen_status set_arrays(tgen_file *file, const tgen_array *const *arrays, size_t count,
                              tgen_error *err) {
    file->arrays = arrays;
    file->array_count = count;
    file->offsets = calloc(count + 1, sizeof *file->offsets);
    file->record.digests = calloc(count + 1, sizeof *file->record.digests);
    return file->offsets && file->record.digests ? TGEN_OK : tgen_no_memory(err);
}

/* Without O_NONBLOCK a named pipe would keep us waiting for a writer. */
static tgen_status open_descriptor(tgen_file *file, tgen_error *err) {
    int flags = file->access == TGEN_OPEN_READ ? O_RDONLY : O_RDWR;
    file->fd = open(file->path, flags | O_NONBLOCK | O_CLOEXEC);
    if (file->fd >= 0)
        return TGEN_OK;
    if (file->rank == 0)
        return tgen_refuse(err, "cannot open: %s", strerror(errno));
    return tgen_fail(err, "rank %d cannot open it (%s): all ranks must share its file system",
                     file->rank, strerror(errno));
}

/* Agreed. Once rank 0 has placed the arrays, with this status, the others open the file too. */
static tgen_status join(tgen_file *file, tgen_status status, tgen_error *err) {
    const tgen_format *format = file->record.format;
    status = agree(file, status, err);
    if (status != TGEN_OK || file->is_stdout || (file->is_new && format->append))
        return status;
    if (file->ranks > 1) {
        MPI_Bcast(file->offsets, (int)file->array_count, MPI_UINT64_T, 0, file->comm);
        MPI_Bcast(file->record.digests, (int)file->array_count, MPI_UINT64_T, 0, file->comm);
        MPI_Bcast(&file->record.deflated, 1, MPI_C_BOOL, 0, file->comm);
        MPI_Bcast(&file->record.chunk_ndim, 1, MPI_INT, 0, file->comm);
        MPI_Bcast(file->record.chunks, TGEN_MAX_AXES, MPI_UINT64_T, 0, file->comm);
    }
    if (file->record.deflated && !file->is_new && file->access != TGEN_OPEN_READ)
        return tgen_refuse(err, "a deflated file cannot be resumed or repaired: make it again");
    if (file->rank != 0 && !file->is_folder)
        status = open_descriptor(file, err);
    status = agree(file, status, err);
    return status == TGEN_OK && format->start ? agree(file, format->start(file, err), err) : status;
}

/* Sets `made` once there is something to remove after a failure. */
static tgen_status make_on_disk(tgen_file *file, const tgen_output *output, bool *made,
                                tgen_error *err) {
    tgen_status status = TGEN_OK;
    /* With no partial, this only settles a sidecar that a killed run left. */
    if (!file->is_bare && !tgen_path_exists(file->path))
        status = tgen_output_discard(output, err);
    if (status == TGEN_OK && file->is_folder)
        status = mkdir(file->path, 0777) == 0 ? TGEN_OK : tgen_fail_errno(err, "cannot create");
    else if (status == TGEN_OK)
        status = tgen_mpi_io_create(file->path, &file->options, &file->fd, err);
    *made = status == TGEN_OK;
    if (status == TGEN_OK)
        status = output->format->create(file, err);
    if (status == TGEN_OK && !file->is_bare)
        status = tgen_file_flush(file, err);
    if (status == TGEN_OK && !file->is_bare)
        status = tgen_path_sync_parent(file->path, err);
    return status;
}

/* Hands the file over or, after a failure, closes it. */
static tgen_status deliver(tgen_file *file, tgen_status status, tgen_file **out, tgen_error *err) {
    *out = status == TGEN_OK ? file : NULL;
    if (tgen_file_blame(file, status, err) != TGEN_OK)
        tgen_file_close(file);
    return status;
}

tgen_status tgen_file_create(const tgen_output *output, MPI_Comm comm, tgen_file **out,
                             tgen_error *err) {
    tgen_file *file = *out = NULL;
    char *path = output->recipe ? tgen_output_partial(output) : strdup(output->path);
    tgen_status status = file_new(path, TGEN_OPEN_RESUME, &output->options, comm, &file, err);
    if (status != TGEN_OK)
        return status;
    file->is_new = true;
    file->is_bare = !output->recipe;
    file->is_folder = tgen_output_is_folder(output);
    file->is_stdout = strcmp(output->path, "-") == 0;
    file->record = (tgen_record){.format = output->format,
                                 .recipe = strdup(file->is_bare ? "" : output->recipe),
                                 .deflated = output->options.deflate > 0};
    status = file->record.recipe ? set_arrays(file, output->arrays, output->array_count, err)
                                 : tgen_no_memory(err);
    bool made = false;
    if (status == TGEN_OK && file->rank == 0 && !file->is_stdout)
        status = make_on_disk(file, output, &made, err);
    status = deliver(file, join(file, status, err), out, err);
    if (status != TGEN_OK && made && output->recipe)
        (void)tgen_output_discard(output, NULL);
    else if (status != TGEN_OK && made)
        unlink(output->path);
    return status;
}

/* A sidecar is looked for first, since raw data may begin with any bytes. */
static tgen_status identify(tgen_file *file, tgen_error *err) {
    struct stat info;
    file->is_folder = stat(file->path, &info) == 0 && S_ISDIR(info.st_mode);
    uint64_t size = 0;
    tgen_status status = file->is_folder ? TGEN_OK : open_descriptor(file, err);
    if (status == TGEN_OK && !file->is_folder)
        status = tgen_fd_size(file->fd, &size, err);
    if (status != TGEN_OK)
        return status;

    file->sidecar = file->is_folder ? NULL : tgen_loose_pending_sidecar(file->path);
    if (!file->sidecar)
        file->sidecar = tgen_loose_sidecar(file);
    if (!file->sidecar)
        return tgen_no_memory(err);
    char head[16];
    ssize_t got = file->is_folder ? 0 : pread(file->fd, head, sizeof head, 0);
    if (got < 0)
        return tgen_fail_errno(err, "cannot read");
    file->record.format =
        tgen_path_exists(file->sidecar) ? &tgen_raw : tgen_format_detect(head, (size_t)got);
    if (!file->record.format && file->is_folder)
        return tgen_refuse(
            err, "no recipe: the folder has neither a dataset's manifest nor " TGEN_SIDECAR);
    if (!file->record.format)
        return tgen_refuse(err,
                           "no recipe: it is not hdf5, safetensors or npz, and '%s' is missing",
                           file->sidecar);
    return file->record.format->read_record(file, err);
}

/* A bare file lies at most two folders below its manifest. */
static void point_to_dataset(const char *path, tgen_error *err) {
    char *folder = realpath(path, NULL);
    for (int level = 0; err && folder && level < 3 && strrchr(folder, '/'); level++) {
        *strrchr(folder, '/') = '\0';
        char *manifest = tgen_path_format("%s/" TGEN_MANIFEST, folder);
        bool found = manifest && tgen_path_exists(manifest);
        free(manifest);
        if (found) {
            tgen_error cause = *err;
            tgen_error_set(err, "%s; if it is part of the dataset '%s', name that folder",
                           cause.message, folder);
            break;
        }
    }
    free(folder);
}

static tgen_status share_record(tgen_file *file, tgen_error *err) {
    tgen_record *record = &file->record;
    struct {
        char format[16];
        uint64_t digest;
        bool complete, is_folder;
    } facts = {"", record->digest, record->complete, file->is_folder};
    if (file->rank == 0)
        strncpy(facts.format, record->format->name, sizeof facts.format - 1);
    MPI_Bcast(&facts, sizeof facts, MPI_BYTE, 0, file->comm);
    record->digest = facts.digest;
    record->complete = facts.complete;
    file->is_folder = facts.is_folder;
    tgen_status status = tgen_format_choose(facts.format, NULL, &record->format, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_text(file->comm, &record->recipe, err);
    return agree(file, status, err);
}

tgen_status tgen_file_open(const char *path, tgen_access access, const tgen_io_options *options,
                           MPI_Comm comm, tgen_file **out, tgen_error *err) {
    tgen_file *file = *out = NULL;
    tgen_status status = options ? tgen_mpi_io_check_hints(options, err) : TGEN_OK;
    if (status == TGEN_OK)
        status = file_new(strdup(path), access, options, comm, &file, err);
    if (status != TGEN_OK)
        return status;
    status = file->rank == 0 ? identify(file, err) : TGEN_OK;
    if (status == TGEN_BAD_REQUEST)
        point_to_dataset(path, err);
    status = agree(file, status, err);
    if (status == TGEN_OK && file->ranks > 1)
        status = share_record(file, err);
    return deliver(file, status, out, err);
}

static tgen_status attach(tgen_file *file, const tgen_array *const *arrays, size_t count,
                          tgen_error *err) {
    tgen_status status = set_arrays(file, arrays, count, err);
    if (status == TGEN_OK && file->rank == 0)
        status = file->record.format->attach(file, err);
    return join(file, status, err);
}

tgen_status tgen_file_attach(tgen_file *file, const tgen_array *const *arrays, size_t count,
                             tgen_error *err) {
    return tgen_file_blame(file, attach(file, arrays, count, err), err);
}

tgen_status tgen_file_open_bare(const tgen_output *output, tgen_file **out, tgen_error *err) {
    tgen_file *file = *out = NULL;
    tgen_status status =
        file_new(strdup(output->path), TGEN_OPEN_READ, NULL, MPI_COMM_SELF, &file, err);
    if (status != TGEN_OK)
        return status;
    file->is_bare = true;
    file->record.format = output->format;
    status = open_descriptor(file, err);
    if (status == TGEN_OK)
        status = attach(file, output->arrays, output->array_count, err);
    return deliver(file, status, out, err);
}

const tgen_record *tgen_file_record(const tgen_file *file) { return &file->record; }

tgen_status tgen_file_audit(tgen_file *file, tgen_error *err) {
    const tgen_format *format = file->record.format;
    if (!format->audit)
        return TGEN_OK;
    return tgen_file_blame(file, agree(file, format->audit(file, err), err), err);
}

/* MPI-IO keeps no buffers between calls, and syncing any descriptor of a file flushes it all. */
tgen_status tgen_file_flush(tgen_file *file, tgen_error *err) {
    if (file->is_folder)
        return tgen_path_sync_all(file->path, err);
    return file->fd < 0 ? TGEN_OK : tgen_fd_sync(file->fd, err);
}

tgen_status tgen_file_sync(tgen_file *file, tgen_error *err) {
    return tgen_file_blame(file, tgen_file_flush(file, err), err);
}

static tgen_status stop_writing(tgen_file *file, tgen_error *err) {
    const tgen_format *format = file->record.format;
    tgen_status status = tgen_mpi_io_close(file, err);
    return status == TGEN_OK && format && format->stop ? format->stop(file, err) : status;
}

tgen_status tgen_file_finish(tgen_file *file, const uint64_t *digests, uint64_t digest,
                             tgen_error *err) {
    if (file->is_stdout)
        return TGEN_OK;
    memmove(file->record.digests, digests, file->array_count * sizeof *digests);
    file->record.digest = digest;
    tgen_status status = stop_writing(file, err);
    if (status != TGEN_OK)
        return tgen_file_blame(file, status, err);

    status = agree(file, file->is_bare ? TGEN_OK : tgen_file_flush(file, err), err);
    if (status == TGEN_OK && file->options.read_back)
        status = tgen_file_read_back(file, err);
    file->record.complete = status == TGEN_OK;
    if (status == TGEN_OK && file->rank == 0) {
        status = file->record.format->stamp(file, err);
        /* NFS may report a failed write only when a descriptor of the file is closed. */
        if (status == TGEN_OK && file->is_bare && close(dup(file->fd)) != 0)
            status = tgen_fail_errno(err, "cannot write");
        if (status == TGEN_OK && !file->is_bare)
            status = tgen_file_flush(file, err);
    }
    return tgen_file_blame(file, agree(file, status, err), err);
}

void tgen_file_close(tgen_file *file) {
    if (!file)
        return;
    (void)stop_writing(file, NULL);
    if (file->record.format && file->record.format->release)
        file->record.format->release(file);
    if (file->fd >= 0)
        close(file->fd);
    free(file->record.recipe);
    free(file->record.digests);
    free(file->offsets);
    free(file->sidecar);
    free(file->path);
    free(file);
}
