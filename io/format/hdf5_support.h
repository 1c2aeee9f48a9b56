/* What HDF5's files share: error handling, element types, attributes, the driver and the map. */
#ifndef TGEN_IO_FORMAT_HDF5_SUPPORT_H
#define TGEN_IO_FORMAT_HDF5_SUPPORT_H

#include "io/format/library.h"

#include <hdf5.h>

/* HDF5's calls do nothing with a bad handle, so a sequence of them is checked once: watch, make the
 * calls, and ask for the outcome. That is `failure` and "WHAT: CAUSE" of the first that failed. */
void tgen_hdf5_watch(void);
bool tgen_hdf5_ok(void);
tgen_status tgen_hdf5_outcome(tgen_status failure, const char *what, tgen_error *err);

/* Keeps a transport's failure as the cause, and gives what the library expects of a callback. */
herr_t tgen_hdf5_note(tgen_status status, const tgen_error *err);

/* File access that gives the same bytes with every version of the library. Caller closes. */
hid_t tgen_hdf5_access_list(void);

/* The type of an array's items, in the file and in memory alike. Caller closes. */
hid_t tgen_hdf5_type(const tgen_array *array);

hid_t tgen_hdf5_dataset(hid_t root, const tgen_array *array);

/* Making a file and checking one go through the same attributes. A `count` of 0 is a scalar. */
typedef void tgen_attribute_visitor(void *self, hid_t object, const char *name, hid_t type,
                                    hsize_t count, const void *values);
tgen_attribute_visitor tgen_hdf5_add;
void tgen_hdf5_text_attribute(hid_t object, const char *name, const char *text,
                              tgen_attribute_visitor *visit, void *self);
bool tgen_hdf5_has_decode_table(const tgen_array *array);
void tgen_hdf5_describe_codes(hid_t dataset, const tgen_array *array, tgen_attribute_visitor *visit,
                              void *self);

/* A string of fixed length, or NULL where there is none. Caller frees. */
char *tgen_hdf5_text(hid_t object, const char *name);

/* An integer, or -1 where there is none. */
long long tgen_hdf5_integer(hid_t object, const char *name);

/* Overwrites a scalar in place, if it is `size` bytes long. */
bool tgen_hdf5_update(hid_t object, const char *name, const void *value, size_t size);

/* hdf5_driver.c. Makes an access list reach the file through `handle`, at the next opening. For
 * reading, the file then seems as long as it says. Bytes that `hidden` (or NULL) gives to arrays
 * read as zeros. */
void tgen_hdf5_use_handle(hid_t access, tgen_handle *handle, const tgen_layout *hidden);

/* The length that the file which was just opened so says it has. */
uint64_t tgen_hdf5_end(void);

/* Until this is called again with NULL, reads of data only say where they would have read. */
void tgen_hdf5_probe(uint64_t *address);

/* hdf5_map.c. Notes where a dataset's data lies. Its file must have no chunk cache. */
tgen_status tgen_hdf5_map_dataset(tgen_layout *layout, size_t index, hid_t dataset,
                                  tgen_error *err);
/* After the last one. Refuses data that overlaps other data, or lies beyond `size`. */
tgen_status tgen_hdf5_map_end(tgen_layout *layout, uint64_t size, tgen_error *err);

/* The methods, by the file that has them. */
tgen_status tgen_hdf5_map_share(tgen_layout *layout, MPI_Comm comm, tgen_error *err);
void tgen_hdf5_extent_at(const tgen_layout *layout, size_t part, uint64_t offset,
                         tgen_extent *extent);
void tgen_hdf5_map_free(tgen_layout *layout);

tgen_status tgen_hdf5_check(const tgen_output *output, uint64_t *bytes, tgen_error *err);
tgen_status tgen_hdf5_create(tgen_layout *layout, tgen_handle *file, tgen_error *err);

tgen_status tgen_hdf5_start(const tgen_layout *layout, MPI_Comm comm,
                            const tgen_mpi_io_target *target, bool two_phase, void **session,
                            json_t **hints, tgen_error *err);
tgen_status tgen_hdf5_write(void *session, const tgen_array *array, tgen_stretch items,
                            const void *data, tgen_error *err);
tgen_status tgen_hdf5_read(void **session, tgen_handle *file, const tgen_array *array,
                           const tgen_box *box, void *data, tgen_error *err);
tgen_status tgen_hdf5_stop(void **session, tgen_error *err);

#endif
