#include "io/mpi_io.h"

#include "base/size.h"
#include "base/text.h"
#include "io/posix.h"
#include "run/world.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* OMPIO appends to the absolute path in a buffer of 256 bytes. */
enum { LONGEST_SAFE_PATH = 200 };

enum { LEAST_HINTED_SIZE = 4096 };

void tgen_mpi_io_prepare(void) {
    /* We never use shared file pointers, and the other components make files for each rank beside
     * the output. One must be loaded; across nodes this one declines, which OMPIO accepts. */
    setenv("OMPI_MCA_sharedfp", "sm", 0);
    /* Before Open MPI 4.1.7 and 5.0.6, sieving writes back a neighbour's stale bytes. */
    setenv("OMPI_MCA_fbtl_posix_write_datasieving", "0", 0);
}

/* MPI reads a size by atoi, to which "16Mi" is 16 bytes. This gives 0 for any other hint. */
static tgen_status read_size_hint(const char *hint, uint64_t *size, tgen_error *err) {
    static const char *const keys[] = {"cb_buffer_size=", "cb_block_size=", "striping_unit=",
                                       "ind_rd_buffer_size=", "ind_wr_buffer_size="};
    *size = 0;
    for (size_t i = 0; i < TGEN_COUNT_OF(keys); i++)
        if (strncmp(hint, keys[i], strlen(keys[i])) == 0)
            return tgen_text_count(hint + strlen(keys[i]), LEAST_HINTED_SIZE, INT_MAX, size, err);
    return TGEN_OK;
}

tgen_status tgen_mpi_io_check_hints(const tgen_io_options *options, tgen_error *err) {
    for (size_t i = 0; i < options->hint_count; i++) {
        const char *hint = options->hints[i];
        size_t key = strcspn(hint, "=");
        if (key == 0 || !hint[key] || !hint[key + 1])
            return tgen_refuse(err, "the hint '%s' is not KEY=VALUE", hint);
        if (key >= MPI_MAX_INFO_KEY || strlen(hint + key + 1) >= MPI_MAX_INFO_VAL)
            return tgen_refuse(err,
                               "the hint '%.60s' is too long: MPI takes keys of %d bytes and "
                               "values of %d",
                               hint, MPI_MAX_INFO_KEY - 1, MPI_MAX_INFO_VAL - 1);
        uint64_t size;
        if (read_size_hint(hint, &size, err) != TGEN_OK) {
            tgen_error_prefix(err, "the hint %.*s", (int)key, hint);
            return TGEN_BAD_REQUEST;
        }
    }
    return TGEN_OK;
}

static MPI_Info make_hints(const tgen_io_options *options) {
    MPI_Info hints;
    MPI_Info_create(&hints);
    /* ROMIO's sieving reads and locks the gaps between a rank's runs, which other ranks fill. */
    if (options->aggregate)
        MPI_Info_set(hints, "romio_cb_write", "enable");
    else
        MPI_Info_set(hints, "romio_ds_write", "disable");
    for (size_t i = 0; i < options->hint_count; i++) {
        const char *hint = options->hints[i];
        char key[MPI_MAX_INFO_KEY];
        int length = (int)strcspn(hint, "=");
        snprintf(key, sizeof key, "%.*s", length, hint);
        uint64_t size;
        bool is_size = read_size_hint(hint, &size, NULL) == TGEN_OK && size > 0;
        MPI_Info_set(hints, key, is_size ? tgen_text_of_int(size).text : hint + length + 1);
    }
    return hints;
}

/* ROMIO takes what precedes a colon for the name of a file system. */
static bool is_safe_path(const char *path) {
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return false;
    return !strchr(path, ':') && strlen(folder) + strlen(path) <= LONGEST_SAFE_PATH;
}

/* Moves a descriptor to a number that is free on every rank, as MPI wants one name from all. */
static void renumber_alike(MPI_Comm comm, int *fd) {
    for (;;) {
        int mine[2] = {*fd, -*fd}, most[2];
        MPI_Allreduce(mine, most, 2, MPI_INT, MPI_MAX, comm);
        int highest = most[0], lowest = -most[1];
        if (lowest == highest || lowest < 0)
            return;
        if (*fd != highest) {
            int moved = fcntl(*fd, F_DUPFD_CLOEXEC, highest);
            close(*fd);
            *fd = moved;
        }
    }
}

tgen_status tgen_mpi_io_target_open(const tgen_file *file, const char *path,
                                    tgen_mpi_io_target *target, tgen_error *err) {
    *target = (tgen_mpi_io_target){.hints = make_hints(&file->options), .alias = -1};
    int safe = is_safe_path(path);
    MPI_Allreduce(MPI_IN_PLACE, &safe, 1, MPI_INT, MPI_LAND, file->comm);
    if (safe) {
        snprintf(target->name, sizeof target->name, "%s", path);
        return TGEN_OK;
    }
    target->alias = open(path, O_PATH | O_CLOEXEC);
    renumber_alike(file->comm, &target->alias);
    snprintf(target->name, sizeof target->name, "/proc/self/fd/%d", target->alias);
    return tgen_agree(file->comm, target->alias < 0 ? tgen_fail_errno(err, "cannot open") : TGEN_OK,
                      err);
}

void tgen_mpi_io_target_free(tgen_mpi_io_target *target) {
    MPI_Info_free(&target->hints);
    if (target->alias >= 0)
        close(target->alias);
}

static tgen_status status_of(int code, const char *what, tgen_error *err) {
    if (code == MPI_SUCCESS)
        return TGEN_OK;
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO)
        return tgen_fail_errno(err, what);
    char text[MPI_MAX_ERROR_STRING];
    int class, length;
    MPI_Error_class(code, &class);
    MPI_Error_string(class, text, &length);
    return tgen_fail(err, "%s: %s", what, text);
}

tgen_status tgen_mpi_io_create(const char *path, const tgen_io_options *options, int *fd,
                               tgen_error *err) {
    int flags = O_CREAT | O_EXCL;
    if (options->hint_count > 0 && is_safe_path(path)) {
        MPI_Info hints = make_hints(options);
        MPI_File made;
        /* After a failure, open() below finds the cause and words it better. */
        if (MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR,
                          hints, &made) == MPI_SUCCESS) {
            MPI_File_close(&made);
            flags = 0;
        }
        MPI_Info_free(&hints);
    }
    *fd = open(path, flags | O_RDWR | O_CLOEXEC, 0666);
    return *fd < 0 ? tgen_fail_errno(err, "cannot create") : TGEN_OK;
}

static tgen_status open_shared(tgen_file *file, const char *path, tgen_error *err) {
    tgen_mpi_io_target target;
    tgen_status status = tgen_mpi_io_target_open(file, path, &target, err);
    errno = 0;
    if (status == TGEN_OK)
        status = status_of(
            MPI_File_open(file->comm, target.name, MPI_MODE_RDWR, target.hints, &file->shared),
            "MPI-IO cannot open it", err);
    tgen_mpi_io_target_free(&target);
    return status;
}

/* A box is at most 1 GiB, so its counts fit an int though the array's may not. */
static MPI_Datatype type_of(const tgen_runs *runs, const tgen_box *box) {
    MPI_Datatype type;
    MPI_Type_contiguous(runs->count ? (int)runs->size : 1, MPI_BYTE, &type);
    for (int axis = runs->outer - 1; axis >= 0 && runs->count; axis--) {
        MPI_Datatype inner = type;
        MPI_Type_create_hvector((int)box->count[axis], 1, (MPI_Aint)runs->stride[axis], inner,
                                &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

tgen_status tgen_mpi_io_write(tgen_file *file, const char *path, size_t array, const tgen_box *box,
                              const void *data, tgen_error *err) {
    tgen_status status = TGEN_OK;
    if (file->is_folder && file->shared_array != array)
        status = tgen_mpi_io_close(file, err);
    if (status == TGEN_OK && file->shared == MPI_FILE_NULL)
        status = open_shared(file, path, err);
    if (status != TGEN_OK)
        return status;
    file->shared_array = array;

    tgen_runs runs = box ? tgen_runs_of(file->arrays[array], box) : (tgen_runs){0};
    MPI_Datatype type = type_of(&runs, box);
    uint64_t start = file->offsets[array] + runs.first;
    errno = 0;
    int code =
        MPI_File_set_view(file->shared, (MPI_Offset)start, MPI_BYTE, type, "native", MPI_INFO_NULL);
    if (code == MPI_SUCCESS)
        code = MPI_File_write_all(file->shared, data, (int)(runs.size * runs.count), MPI_BYTE,
                                  MPI_STATUS_IGNORE);
    status = status_of(code, "cannot write", err);
    MPI_Type_free(&type);
    return status;
}

tgen_status tgen_mpi_io_close(tgen_file *file, tgen_error *err) {
    if (file->shared == MPI_FILE_NULL)
        return TGEN_OK;
    errno = 0;
    return status_of(MPI_File_close(&file->shared), "cannot close", err);
}
