/* The peer of files.py: plain pwrite or pread of one shared file, in even, contiguous shares.
 * It reserves and syncs as tgen-mpi does, and prints the seconds that all of it took. */
#include "base/size.h"

#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGE = 4096, CHECKPOINT_BYTES = 1 << 30 };

static void require(bool holds, const char *what) {
    if (holds)
        return;
    perror(what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void create(const char *path, uint64_t bytes) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    require(fd >= 0 && posix_fallocate(fd, 0, (off_t)bytes) == 0 && fsync(fd) == 0, path);
    close(fd);
}

static void transfer(const char *path, bool writes, uint64_t begin, uint64_t end, char *buffer,
                     uint64_t piece) {
    int fd = open(path, writes ? O_WRONLY : O_RDONLY);
    require(fd >= 0, path);
    for (uint64_t at = begin, synced = begin; at < end;) {
        size_t size = tgen_min(piece, end - at);
        ssize_t moved =
            writes ? pwrite(fd, buffer, size, (off_t)at) : pread(fd, buffer, size, (off_t)at);
        require(moved > 0, path);
        at += (uint64_t)moved;
        if (writes && (at == end || at - synced >= CHECKPOINT_BYTES)) {
            require(fsync(fd) == 0, path);
            synced = at;
        }
    }
    close(fd);
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs("usage: plain_io write|read PATH BYTES PIECE_BYTES\n", stderr);
        return 2;
    }
    bool writes = strcmp(argv[1], "write") == 0;
    uint64_t bytes = strtoull(argv[3], NULL, 10), piece = strtoull(argv[4], NULL, 10);
    int rank, ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char *buffer = aligned_alloc(PAGE, tgen_ceil_div(piece, PAGE) * PAGE);
    require(buffer != NULL, "the buffer");
    for (uint64_t i = 0; i < piece; i++)
        buffer[i] = (char)(i * i >> 7);

    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    if (writes && rank == 0)
        create(argv[2], bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    transfer(argv[2], writes, tgen_share_start(bytes, (uint64_t)ranks, (uint64_t)rank),
             tgen_share_start(bytes, (uint64_t)ranks, (uint64_t)rank + 1), buffer, piece);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%f\n", MPI_Wtime() - began);
    free(buffer);
    MPI_Finalize();
    return 0;
}
