/* MPI-IO, with the faults of its implementations kept out. Private to io/. */
#ifndef TGEN_IO_MPI_IO_H
#define TGEN_IO_MPI_IO_H

#include "io/format.h"

/* Sets the environment that MPI_Init reads. */
void tgen_mpi_io_prepare(void);

tgen_status tgen_mpi_io_check_hints(const tgen_io_options *options, tgen_error *err);

/* What to pass to MPI_File_open or H5Fopen. */
typedef struct {
    char name[256];
    MPI_Info hints;
    int alias; /* the descriptor behind `name`, or -1 where that is the plain path */
} tgen_mpi_io_target;

/* Agreed. The target is freed, even after a failure, once the file has been opened. */
tgen_status tgen_mpi_io_target_open(const tgen_file *file, const char *path,
                                    tgen_mpi_io_target *target, tgen_error *err);
void tgen_mpi_io_target_free(tgen_mpi_io_target *target);

/* Makes a new, empty file and opens it. With hints MPI-IO makes it, since striping is set then. */
tgen_status tgen_mpi_io_create(const char *path, const tgen_io_options *options, int *fd,
                               tgen_error *err);

/* Collective. A two-phase write to the array's place in the file at `path`. */
tgen_status tgen_mpi_io_write(tgen_file *file, const char *path, size_t array, const tgen_box *box,
                              const void *data, tgen_error *err);

/* Collective. Closes what tgen_mpi_io_write opened, if anything. */
tgen_status tgen_mpi_io_close(tgen_file *file, tgen_error *err);

#endif
