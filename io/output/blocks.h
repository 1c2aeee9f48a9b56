/* Blocks of an open output's arrays, and the writes that ranks make together. */
#ifndef TGEN_IO_OUTPUT_BLOCKS_H
#define TGEN_IO_OUTPUT_BLOCKS_H

#include "io/output/file.h"

/* Reads a box densely, in any order and in any format. */
tgen_status tgen_file_read_box(tgen_file *file, size_t index, const tgen_box *box, void *data,
                               tgen_error *err);

/* These three are collective. A rank with nothing to write passes NULL data, and at most 1 GiB.
 *
 * All name the same array, of a layout that has `places` or a library. Only ranks that share a page
 * cache, or a file system's locks, may write so: their boxes share pages. */
tgen_status tgen_file_write_box(tgen_file *file, size_t index, const tgen_box *box,
                                const void *data, tgen_error *err);

/* As tgen_file_write, but the items of one array, which all name, go through the library. */
tgen_status tgen_file_write_together(tgen_file *file, size_t index, tgen_range range,
                                     const void *data, tgen_error *err);

/* For a stream. The ranks' ranges follow each other, and rank 0 writes them. */
tgen_status tgen_file_write_in_turn(tgen_file *file, tgen_range range, const void *data,
                                    tgen_error *err);

/* Agreed. Reads every array back and compares its digest, since OMPIO's two-phase writes can lose
 * data and report success. */
tgen_status tgen_file_read_back(tgen_file *file, const uint64_t *digests, tgen_error *err);

/* Agreed, and collective. They begin and end the writes through MPI-IO. */
tgen_status tgen_file_start_session(tgen_file *file, tgen_error *err);
tgen_status tgen_file_end_session(tgen_file *file, tgen_error *err);

#endif
