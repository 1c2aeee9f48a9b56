/* Bytes that another program wrote: a file, or a stream that can only be read in order. */
#ifndef TGEN_FOREIGN_INPUT_H
#define TGEN_FOREIGN_INPUT_H

#include "base/error.h"

#include <stdbool.h>

enum { TGEN_INPUT_HEAD = 16 };

typedef struct {
    int fd;
    bool is_stream;
    uint64_t size;                       /* UINT64_MAX until a stream's end has been met */
    uint64_t position;                   /* of a stream */
    unsigned char head[TGEN_INPUT_HEAD]; /* the first bytes, then zeros; a stream rereads them */
} tgen_input;

/* "-" is standard input. Close it even after a failure. */
tgen_status tgen_input_open(tgen_input *input, const char *path, tgen_error *err);
void tgen_input_close(tgen_input *input);

/* Reads all `size` bytes, or gives TGEN_DATA_DIFFER. A stream's offsets must not go back. */
tgen_status tgen_input_read(tgen_input *input, uint64_t offset, void *bytes, size_t size,
                            tgen_error *err);

/* Sets `size`, which takes reading a stream to its end. */
tgen_status tgen_input_measure(tgen_input *input, tgen_error *err);

#define tgen_malformed(err, ...) (tgen_error_set(err, __VA_ARGS__), TGEN_DATA_DIFFER)

#endif
