/* Times the chosen format beside a plain file of the same bytes, in which each rank has one range.
 *
 * Both are fed by the pipeline, and a rank's clock runs only in its own calls to the file. Writing
 * counts reserving and syncing; reading starts with the file out of the page cache. */
#include "commands/bench.h"

#include "io/posix.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_ROUNDS = 3, ENOUGH_SECONDS = 10, OPEN_FOLDERS = 16 };

typedef struct {
    tgen_benchmark *bench;
    MPI_Comm comm;
    char *folder;
    void *buffer; /* that reads go to */
    double seconds;

    tgen_file *file; /* one of these two is open at a time */
    int fd;
    uint64_t start, offset; /* of this rank's range in the plain file, and of its next slab */
    bool reading;
} scratch;

/* Adds the time of a call to this rank's clock, and yields its status. */
#define TIMED(work, call) ((work)->seconds -= tgen_seconds(), stop_clock(work, call))

static tgen_status stop_clock(scratch *work, tgen_status status) {
    work->seconds += tgen_seconds();
    return status;
}

static tgen_status move_slab(void *self, size_t array, const tgen_box *box, const void *data,
                             tgen_error *err) {
    scratch *work = self;
    if (work->file)
        return TIMED(work, work->reading ? tgen_file_read(work->file, array, box, work->buffer, err)
                                         : tgen_file_write(work->file, array, box, data, err));
    uint64_t size = tgen_box_bytes(work->bench->plan.arrays[array], box), offset = work->offset;
    work->offset += size;
    return TIMED(work, work->reading ? tgen_fd_read(work->fd, work->buffer, size, offset, err)
                                     : tgen_fd_write(work->fd, data, size, offset, err));
}

/* Agreed. */
static tgen_status move_share(scratch *work, bool reading, tgen_error *err) {
    work->reading = reading;
    work->offset = work->start;
    tgen_sink sink = {.self = work, .take = move_slab, .collective = work->file && !reading};
    return tgen_bench_pass(work->bench, sink, err);
}

static void record(scratch *work, double *best) {
    tgen_bench_keep_best(work->bench, work->seconds, best);
    work->seconds = 0;
}

static int evict_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)place;
    int fd = kind == FTW_F ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        close(fd);
    }
    return 0;
}

/* Agreed. Asks every node to drop the scratch files, which are synced, from its page cache. */
static tgen_status evict(const scratch *work, tgen_error *err) {
    nftw(work->folder, evict_entry, OPEN_FOLDERS, FTW_PHYS);
    return tgen_agree(work->comm, TGEN_OK, err);
}

static tgen_status open_plain(scratch *work, const char *path, bool creates, tgen_error *err) {
    work->fd = open(path, O_RDWR | O_CLOEXEC | (creates ? O_CREAT | O_EXCL : 0), 0600);
    if (work->fd < 0)
        return tgen_fail(err, "cannot open '%s', which all ranks must see: %s", path,
                         strerror(errno));
    return creates ? tgen_fd_reserve(work->fd, work->bench->recipe->bytes, err) : TGEN_OK;
}

/* Agreed. */
static tgen_status create_plain(scratch *work, const char *path, tgen_error *err) {
    bool first = work->bench->run->rank == 0;
    tgen_status status =
        tgen_agree(work->comm, first ? open_plain(work, path, true, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    return tgen_agree(work->comm, first ? TGEN_OK : open_plain(work, path, false, err), err);
}

/* Agreed. */
static tgen_status time_plain(scratch *work, const char *path, tgen_error *err) {
    tgen_speed *speeds = work->bench->speeds;
    work->fd = -1;
    tgen_status status = TIMED(work, create_plain(work, path, err));
    if (status == TGEN_OK)
        status = move_share(work, false, err);
    if (status == TGEN_OK)
        status = tgen_agree(work->comm, TIMED(work, tgen_fd_sync(work->fd, err)), err);
    record(work, &speeds[TGEN_STAGE_WRITE].limit);
    if (status == TGEN_OK)
        status = evict(work, err);
    if (status == TGEN_OK)
        status = move_share(work, true, err);
    record(work, &speeds[TGEN_STAGE_READ].limit);
    if (work->fd >= 0)
        close(work->fd);
    if (work->bench->run->rank == 0)
        unlink(path);
    return tgen_agree(work->comm, status, err);
}

/* Agreed. */
static tgen_status write_format(scratch *work, const tgen_output *output, tgen_error *err) {
    const tgen_benchmark *bench = work->bench;
    tgen_status status =
        TIMED(work, tgen_file_create(output, bench->run->io_comm, &work->file, err));
    if (status != TGEN_OK)
        return status;
    status = move_share(work, false, err);
    if (status == TGEN_OK)
        status = tgen_agree(work->comm, TIMED(work, tgen_file_sync(work->file, err)), err);
    if (status == TGEN_OK) {
        uint64_t digest = tgen_digest_of_run(bench->recipe, bench->digests);
        status = TIMED(work, tgen_file_finish(work->file, bench->digests, digest, err));
        status = tgen_agree_or_abort(work->comm, status, NULL, 0, err);
    }
    if (status == TGEN_OK || status == TGEN_STOPPED)
        tgen_file_close(work->file);
    else
        tgen_world_spoil();
    work->file = NULL;
    return tgen_agree(work->comm, status, err);
}

/* Agreed. */
static tgen_status read_format(scratch *work, const tgen_output *output, tgen_error *err) {
    char *path = tgen_output_partial(output);
    tgen_status status = tgen_agree(work->comm, path ? TGEN_OK : tgen_no_memory(err), err);
    if (status == TGEN_OK)
        status = tgen_file_open(path, TGEN_OPEN_READ, &output->options, work->bench->run->io_comm,
                                &work->file, err);
    if (status == TGEN_OK)
        status = tgen_file_attach(work->file, output->arrays, output->array_count, err);
    if (status == TGEN_OK)
        status = move_share(work, true, err);
    tgen_file_close(work->file);
    work->file = NULL;
    free(path);
    return tgen_agree(work->comm, status, err);
}

/* Agreed. */
static tgen_status time_format(scratch *work, const char *path, tgen_error *err) {
    tgen_benchmark *bench = work->bench;
    tgen_output output = bench->output;
    output.path = path;
    tgen_status status = write_format(work, &output, err);
    record(work, &bench->speeds[TGEN_STAGE_WRITE].rate);
    if (status == TGEN_OK)
        status = evict(work, err);
    if (status == TGEN_OK)
        status = read_format(work, &output, err);
    record(work, &bench->speeds[TGEN_STAGE_READ].rate);
    if (status == TGEN_OK && bench->run->rank == 0)
        status = tgen_output_discard(&output, err);
    return tgen_agree(work->comm, status, err);
}

/* Agreed. The two take turns, so that a change in the file system's load meets both. */
static tgen_status time_rounds(scratch *work, tgen_error *err) {
    char *path = tgen_path_format("%s/data", work->folder);
    uint64_t slab = tgen_pipeline_slab_bytes(work->bench->pipeline);
    work->buffer = malloc(tgen_plan_largest_slab(&work->bench->plan, slab));
    tgen_status status =
        tgen_agree(work->comm, path && work->buffer ? TGEN_OK : tgen_no_memory(err), err);
    double began = tgen_seconds();
    uint64_t enough = false;
    for (int round = 0; round < MAX_ROUNDS && !enough && status == TGEN_OK; round++) {
        status = time_plain(work, path, err);
        if (status == TGEN_OK)
            status = time_format(work, path, err);
        enough = tgen_seconds() - began > ENOUGH_SECONDS;
        tgen_allreduce(work->comm, &enough, 1, MPI_MAX);
    }
    free(work->buffer);
    free(path);
    return status;
}

static tgen_status make_folder(const char *dir, char **folder, tgen_error *err) {
    *folder = tgen_path_format("%s/tgen-bench-XXXXXX", dir);
    if (!*folder)
        return tgen_no_memory(err);
    if (!mkdtemp(*folder))
        return tgen_refuse(err, "--dir: cannot write in '%s': %s", dir, strerror(errno));
    return TGEN_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

tgen_status tgen_bench_files(tgen_benchmark *bench, const char *dir, tgen_error *err) {
    const tgen_run *run = bench->run;
    scratch work = {.bench = bench, .comm = run->comm};
    MPI_Scan(&bench->bytes, &work.start, 1, MPI_UINT64_T, MPI_SUM, run->comm);
    work.start -= bench->bytes;
    tgen_status status = run->rank == 0 ? make_folder(dir, &work.folder, err) : TGEN_OK;
    bool made = run->rank == 0 && status == TGEN_OK;
    status = tgen_agree(run->comm, status, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_text(run->comm, &work.folder, err);
    if (status == TGEN_OK)
        status = time_rounds(&work, err);
    if (status == TGEN_SYSTEM_FAILED)
        tgen_error_prefix(err, "measuring in '%s'", dir);
    if (made && nftw(work.folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0)
        tgen_run_say(run, "cannot remove '%s': %s", work.folder, strerror(errno));
    free(work.folder);
    return status;
}
