/* What HDF5's files share: error handling, element types, attributes and the layout. */
#ifndef TGEN_IO_HDF5_SUPPORT_H
#define TGEN_IO_HDF5_SUPPORT_H

#include "io/format.h"

#include <hdf5.h>

/* Starts the library. Call before MPI_Init. */
void tgen_hdf5_prepare(void);

/* HDF5's calls do nothing with a bad handle, so a sequence of them is checked once: watch, make the
 * calls, and ask for the outcome. That is `failure` and "WHAT: CAUSE" of the first that failed. */
void tgen_hdf5_watch(void);
bool tgen_hdf5_ok(void);
tgen_status tgen_hdf5_outcome(tgen_status failure, const char *what, tgen_error *err);

/* File access that gives the same bytes with every version of the library. Caller closes. */
hid_t tgen_hdf5_access_list(void);

/* The type of an array's items, in the file and in memory alike. Caller closes. */
hid_t tgen_hdf5_type(const tgen_array *array);

/* A `count` of 0 makes a scalar. */
void tgen_hdf5_add(hid_t object, const char *name, hid_t type, hsize_t count, const void *values);
void tgen_hdf5_add_text(hid_t object, const char *name, const char *text);

/* A string of fixed length, or NULL where there is none. Caller frees. */
char *tgen_hdf5_text(hid_t object, const char *name);

/* An integer, or -1 where there is none. */
long long tgen_hdf5_integer(hid_t object, const char *name);

/* Overwrites a scalar in place, if it is `size` bytes long. */
bool tgen_hdf5_update(hid_t object, const char *name, const void *value, size_t size);

/* The format's `check` and `create`. */
tgen_status tgen_hdf5_check(const tgen_output *output, uint64_t *overhead, tgen_error *err);
tgen_status tgen_hdf5_create(tgen_file *file, tgen_error *err);

#endif
