/* What a format provides, and the open file that it works on. Private to io/.
 *
 * Rank 0 alone makes, checks and stamps a file's header, and tells the others where each array
 * lies. So the header cannot depend on the number of ranks. */
#ifndef TGEN_IO_FORMAT_H
#define TGEN_IO_FORMAT_H

#include "io/io.h"

/* The offset of an array that is not one run of bytes, so only its format can reach it. */
#define TGEN_SCATTERED UINT64_MAX

struct tgen_file {
    tgen_record record;
    const tgen_array *const *arrays;
    size_t array_count;
    tgen_io_options options;
    char *path;
    char *sidecar; /* rank 0: where the record is, if it is not in the file */
    tgen_access access;
    bool is_new, is_bare, is_folder, is_stdout;
    MPI_Comm comm;
    int rank, ranks;

    int fd; /* of the file or, in a folder, of the file of array `selected` */
    size_t selected;
    uint64_t *offsets; /* of each array's first byte in its file */
    MPI_File shared;   /* for aggregated writes to array `shared_array`'s file */
    size_t shared_array;
    size_t next_array; /* where a sequential output stands */
    uint64_t next_byte;
    void *state; /* the format's own */
};

struct tgen_format {
    const char *name;
    const char *extensions; /* separated by spaces; they also serve as names */
    const char *magic;      /* bytes at `magic_offset`; NULL where a sidecar names the format */
    size_t magic_offset;
    bool has_layouts; /* takes chunks, deflate and align */

    /* Adds what the format needs beyond the arrays' own bytes to `overhead`. */
    tgen_status (*check)(const tgen_output *output, uint64_t *overhead, tgen_error *err);

    /* For rank 0, with `fd` open. `create` and `attach` set `offsets`. */
    tgen_status (*create)(tgen_file *file, tgen_error *err);
    tgen_status (*read_record)(tgen_file *file, tgen_error *err);
    tgen_status (*attach)(tgen_file *file, tgen_error *err);
    tgen_status (*stamp)(tgen_file *file, tgen_error *err);

    /* The rest are optional. A format of one array a file puts at most TGEN_MAX_PREFIX bytes in
     * front of the data. */
    size_t (*prefix)(const tgen_array *array, char *out);
    /* A sequential format takes the bytes in order, on rank 0. */
    tgen_status (*append)(tgen_file *file, size_t array, const void *data, size_t size,
                          tgen_error *err);
    tgen_status (*audit)(tgen_file *file, tgen_error *err);
    /* A format with a library of its own: these are collective, and `stop` may be repeated. */
    tgen_status (*start)(tgen_file *file, tgen_error *err);
    tgen_status (*write)(tgen_file *file, size_t array, const tgen_box *box, const void *data,
                         tgen_error *err);
    tgen_status (*stop)(tgen_file *file, tgen_error *err);
    /* Reads from a scattered array. */
    tgen_status (*read)(tgen_file *file, size_t array, const tgen_box *box, void *data,
                        tgen_error *err);
    /* Frees `state`. */
    void (*release)(tgen_file *file);
};

enum { TGEN_MAX_PREFIX = 1024 };

extern const tgen_format tgen_hdf5, tgen_safetensors, tgen_npy, tgen_npz, tgen_raw;

/* The format whose magic bytes a file begins with, or NULL. */
const tgen_format *tgen_format_detect(const void *head, size_t size);

/* Puts the file's name in front of the message of a failure, and returns `status`. */
tgen_status tgen_file_blame(const tgen_file *file, tgen_status status, tgen_error *err);

/* tgen_file_sync, with no name in its message. */
tgen_status tgen_file_flush(tgen_file *file, tgen_error *err);

/* Writes a box, if there is one, to an array's place in its file with no library in between. */
tgen_status tgen_file_write_plain(tgen_file *file, size_t array, const tgen_box *box,
                                  const void *data, tgen_error *err);

/* Agreed. Reads every array back and compares it with the record's digests, since OMPIO's
 * aggregated writes can lose data and report success. */
tgen_status tgen_file_read_back(tgen_file *file, tgen_error *err);

#define tgen_no_recipe(err) tgen_refuse(err, "it holds no recipe, so tgen-mpi did not write it")

#endif
