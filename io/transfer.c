/* Moves boxes between memory and an open file. */
#include "base/size.h"
#include "io/loose.h"
#include "io/mpi_io.h"
#include "io/posix.h"
#include "library/context.h"
#include "run/span.h"
#include "run/world.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20 };

tgen_status tgen_file_write_plain(tgen_file *file, size_t array, const tgen_box *box,
                                  const void *data, tgen_error *err) {
    if (!box)
        return TGEN_OK;
    tgen_status status = tgen_loose_select(file, array, err);
    if (status != TGEN_OK)
        return status;
    return tgen_fd_write_box(file->fd, file->offsets[array], file->arrays[array], box, data, err);
}

static tgen_status write_aggregated(tgen_file *file, size_t array, const tgen_box *box,
                                    const void *data, tgen_error *err) {
    char *path = tgen_loose_path(file, array);
    tgen_status status =
        path ? tgen_mpi_io_write(file, path, array, box, data, err) : tgen_no_memory(err);
    free(path);
    return status;
}

static tgen_status append(tgen_file *file, size_t array, const char *data, size_t size,
                          tgen_error *err) {
    if (!file->is_stdout)
        return file->record.format->append(file, array, data, size, err);
    for (size_t done = 0; done < size;) {
        ssize_t put = write(STDOUT_FILENO, data + done, size - done);
        if (put < 0 && errno != EINTR)
            return tgen_fail_errno(err, "cannot write");
        done += put > 0 ? (size_t)put : 0;
    }
    return TGEN_OK;
}

static tgen_status advance(tgen_file *file, size_t array, const tgen_runs *runs, tgen_error *err) {
    if (runs->count == 0)
        return TGEN_OK;
    while (file->next_array < array && file->next_byte == file->arrays[file->next_array]->bytes) {
        file->next_array++;
        file->next_byte = 0;
    }
    if (array != file->next_array || runs->count != 1 || runs->first != file->next_byte)
        return tgen_fail(err, "its bytes were made out of order");
    file->next_byte += runs->size;
    return TGEN_OK;
}

static void send_to_first(const tgen_file *file, const tgen_runs *runs, const char *data) {
    MPI_Send(runs, sizeof *runs, MPI_BYTE, 0, 0, file->comm);
    for (uint64_t done = 0, size = runs->size * runs->count; done < size; done += PIECE_BYTES)
        MPI_Ssend(data + done, (int)tgen_min(size - done, PIECE_BYTES), MPI_BYTE, 0, 0, file->comm);
}

/* After a failure, given in `status`, it still takes the bytes, so that the sender goes on. */
static tgen_status append_from(tgen_file *file, size_t array, int rank, char *piece,
                               tgen_status status, tgen_error *err) {
    tgen_runs runs;
    MPI_Recv(&runs, sizeof runs, MPI_BYTE, rank, 0, file->comm, MPI_STATUS_IGNORE);
    if (status == TGEN_OK)
        status = advance(file, array, &runs, err);
    for (uint64_t done = 0, size = runs.size * runs.count; done < size; done += PIECE_BYTES) {
        size_t length = tgen_min(size - done, PIECE_BYTES);
        MPI_Recv(piece, (int)length, MPI_BYTE, rank, 0, file->comm, MPI_STATUS_IGNORE);
        if (status == TGEN_OK)
            status = append(file, array, piece, length, err);
    }
    return status;
}

static tgen_status write_in_turn(tgen_file *file, size_t array, const tgen_box *box,
                                 const void *data, tgen_error *err) {
    tgen_runs runs = box ? tgen_runs_of(file->arrays[array], box) : (tgen_runs){0};
    if (file->rank != 0) {
        send_to_first(file, &runs, data);
        return TGEN_OK;
    }
    tgen_status status = advance(file, array, &runs, err);
    if (status == TGEN_OK && runs.count > 0)
        status = append(file, array, data, runs.size, err);
    if (file->ranks == 1)
        return status;
    char *piece = malloc(PIECE_BYTES);
    if (!piece)
        return tgen_no_memory(err);
    for (int rank = 1; rank < file->ranks; rank++)
        status = append_from(file, array, rank, piece, status, err);
    free(piece);
    return status;
}

/* MPI-IO gives no cause for a write that was merely short. */
static void suspect_full_disk(const tgen_file *file, tgen_error *err) {
    struct statvfs disk;
    if (err && !strstr(err->message, strerror(ENOSPC)) && statvfs(file->path, &disk) == 0 &&
        disk.f_blocks > 0 && disk.f_bavail == 0) {
        tgen_error cause = *err;
        tgen_error_set(err, "%s: %s", cause.message, strerror(ENOSPC));
    }
}

tgen_status tgen_file_write(tgen_file *file, size_t array, const tgen_box *box, const void *data,
                            tgen_error *err) {
    const tgen_format *format = file->record.format;
    if (file->arrays[array]->bytes == 0)
        return TGEN_OK;
    if (box && tgen_box_bytes(file->arrays[array], box) == 0)
        box = NULL;
    bool in_turn = file->is_stdout || (file->is_new && format->append);
    bool aggregate = file->options.aggregate && file->ranks > 1 && !in_turn;
    file->options.read_back |= aggregate;
    tgen_status status;
    if (in_turn)
        status = write_in_turn(file, array, box, data, err);
    else if (format->write)
        status = format->write(file, array, box, data, err);
    else if (aggregate)
        status = write_aggregated(file, array, box, data, err);
    else
        status = tgen_file_write_plain(file, array, box, data, err);
    if (status == TGEN_SYSTEM_FAILED && !file->is_stdout)
        suspect_full_disk(file, err);
    return tgen_file_blame(file, status, err);
}

static tgen_status read_box(tgen_file *file, size_t array, const tgen_box *box, void *data,
                            tgen_error *err) {
    if (!box || tgen_box_bytes(file->arrays[array], box) == 0)
        return TGEN_OK;
    if (file->offsets[array] == TGEN_SCATTERED)
        return file->record.format->read(file, array, box, data, err);
    tgen_status status = tgen_loose_select(file, array, err);
    if (status != TGEN_OK)
        return status;
    return tgen_fd_read_box(file->fd, file->offsets[array], file->arrays[array], box, data, err);
}

tgen_status tgen_file_read(tgen_file *file, size_t array, const tgen_box *box, void *data,
                           tgen_error *err) {
    return tgen_file_blame(file, read_box(file, array, box, data, err), err);
}

bool tgen_file_shares_reads(tgen_file *file, size_t array) {
    return file->offsets[array] != TGEN_SCATTERED &&
           tgen_loose_select(file, array, NULL) == TGEN_OK;
}

/* Adds the digest of this rank's share of an array, as the file has it. */
static tgen_status digest_share(tgen_file *file, size_t index, void *piece, uint64_t *digest,
                                tgen_error *err) {
    const tgen_array *array = file->arrays[index];
    tgen_span span = tgen_span_whole(array->ndim, array->shape);
    uint64_t items = array->bytes / array->item_bytes, ranks = (uint64_t)file->ranks;
    span.begin = tgen_share_start(items, ranks, (uint64_t)file->rank);
    span.end = tgen_share_start(items, ranks, (uint64_t)file->rank + 1);
    tgen_status status = TGEN_OK;
    for (tgen_box box;
         status == TGEN_OK && tgen_span_cut(&span, PIECE_BYTES / array->item_bytes, &box);) {
        tgen_runs runs = tgen_runs_of(array, &box);
        status = read_box(file, index, &box, piece, err);
        if (status == TGEN_OK)
            *digest += tgen_digest_bytes(piece, runs.size, runs.first);
    }
    return status;
}

tgen_status tgen_file_read_back(tgen_file *file, tgen_error *err) {
    uint64_t *found = calloc(file->array_count, sizeof *found);
    void *piece = malloc(PIECE_BYTES);
    tgen_status status = found && piece ? TGEN_OK : tgen_no_memory(err);
    for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++)
        status = digest_share(file, i, piece, &found[i], err);
    status = tgen_agree(file->comm, status, err);
    if (status == TGEN_OK && found) {
        tgen_allreduce(file->comm, found, file->array_count, MPI_SUM);
        for (size_t i = 0; i < file->array_count && status == TGEN_OK; i++)
            if (found[i] != file->record.digests[i])
                status = tgen_fail(err,
                                   "MPI-IO reported no error, but '%s' reads back wrong: is the "
                                   "disk full? Start afresh, with --aggregate off",
                                   file->arrays[i]->name);
    }
    free(piece);
    free(found);
    return status == TGEN_OK ? TGEN_OK : TGEN_SYSTEM_FAILED;
}
