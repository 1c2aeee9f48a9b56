/* MPI-IO, with the faults of its implementations kept out. It is collective where the transports
 * are not, so it is no row of theirs: it writes to files that the POSIX one has made. */
#ifndef TGEN_IO_TRANSPORT_MPI_IO_H
#define TGEN_IO_TRANSPORT_MPI_IO_H

#include "base/error.h"
#include "base/stretch.h"

#include <mpi.h>

enum { TGEN_MAX_HINTS = 64 };

typedef struct {
    size_t count;
    const char *items[TGEN_MAX_HINTS]; /* "KEY=VALUE" */
} tgen_hints;

/* Sets the environment that MPI_Init reads. */
void tgen_mpi_io_prepare(void);

tgen_status tgen_mpi_io_check_hints(const tgen_hints *hints, tgen_error *err);

/* What to pass to MPI_File_open or H5Fopen. */
typedef struct {
    char name[256];
    MPI_Info hints;
    int alias; /* the descriptor behind `name`, or -1 where that is the plain path */
} tgen_mpi_io_target;

/* Agreed. The target is freed, even after a failure, once the file has been opened. */
tgen_status tgen_mpi_io_target_open(MPI_Comm comm, const char *path, const tgen_hints *hints,
                                    bool two_phase, tgen_mpi_io_target *target, tgen_error *err);
void tgen_mpi_io_target_free(tgen_mpi_io_target *target);

/* The hints that are in force on an open file, as an object. */
json_t *tgen_mpi_io_hints_of(MPI_File file);

/* For one rank. Makes a new, empty file in place of any other, since striping is set only then.
 * Gives the hints that were taken, or NULL if it has made none. */
json_t *tgen_mpi_io_create(const char *path, const tgen_hints *hints);

/* These three are collective. They make two-phase writes. */
tgen_status tgen_mpi_io_open(MPI_Comm comm, const char *path, const tgen_hints *hints,
                             MPI_File *file, tgen_error *err);
/* A box, which may be NULL, of an array that begins at `offset`. */
tgen_status tgen_mpi_io_write(MPI_File file, uint64_t offset, const tgen_array *array,
                              const tgen_box *box, const void *data, tgen_error *err);
tgen_status tgen_mpi_io_close(MPI_File *file, tgen_error *err);

#endif
