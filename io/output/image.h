/* The header that a library reads and writes: the file itself, or a sparse image of it in memory
 * where the file cannot be rewritten. Private to io/output. */
#ifndef TGEN_IO_OUTPUT_IMAGE_H
#define TGEN_IO_OUTPUT_IMAGE_H

#include "io/output/file.h"

/* Opens the file itself as its image, unless it is open in that mode. */
tgen_status tgen_image_open(tgen_file *file, tgen_mode mode, tgen_error *err);

/* Agreed. Gives every rank's image in memory the bytes of rank 0's. */
tgen_status tgen_image_share(tgen_handle *image, MPI_Comm comm, tgen_error *err);

/* Agreed. Puts a copy in memory in the place of an image that is the file itself. */
tgen_status tgen_image_copy(tgen_file *file, tgen_error *err);

#endif
