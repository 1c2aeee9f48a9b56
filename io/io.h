/* Files of arrays, in any format. The recipe is only text here.
 *
 * Writing:    check, inspect, create (or open the partial to resume), write..., finish, close,
 *             publish.
 * Verifying:  open, load the recipe of tgen_file_record, attach, read..., audit, close.
 * Repairing:  as verifying, with writes, then finish.
 *
 * "Agreed" calls are collective and return the same status and message on every rank. "Collective"
 * calls are made by every rank but may fail on one alone, with the others left waiting: the caller
 * must then abort the job, without closing the file. The rest involve no other rank.
 *
 * TGEN_DATA_DIFFER means a damaged file: truncated, or with other arrays than its recipe's. */
#ifndef TGEN_IO_IO_H
#define TGEN_IO_IO_H

#include "base/array.h"
#include "base/error.h"

#include <mpi.h>

#define TGEN_MANIFEST "tgen-manifest.json" /* the record of a folder of bare files */

#define tgen_damaged(err, ...) (tgen_error_set(err, __VA_ARGS__), TGEN_DATA_DIFFER)

typedef struct tgen_format tgen_format;
typedef struct tgen_file tgen_file;

/* Call before MPI_Init: turns off the unsafe parts of MPI-IO, unless the user has set them. */
void tgen_io_prepare(void);

/* By `name` (hdf5, safetensors, npy, npz, raw) or, when that is NULL, by the extension of `path`.
 * The path "-" is raw. */
tgen_status tgen_format_choose(const char *name, const char *path, const tgen_format **format,
                               tgen_error *err);
const char *tgen_format_name(const tgen_format *format);

/* How arrays are laid out and moved. All zeros is the default. */
typedef struct {
    int chunk_ndim;                 /* 0: contiguous. HDF5 only; for the arrays of as many axes */
    uint64_t chunks[TGEN_MAX_AXES]; /* in items; cut down to each array's shape */
    int deflate;                    /* 1 to 9; chunks are chosen where none are given */
    uint64_t align;                 /* HDF5 only: arrays of this size or more start on a multiple */
    const char *const *hints;       /* "KEY=VALUE" for MPI-IO */
    size_t hint_count;
    bool aggregate; /* two-phase writes; `deflate` implies it. tgen_file_finish then reads back */
    bool read_back; /* it does so in any case: an earlier run's writes were two-phase */
} tgen_io_options;

/* What to write. It and all that it points to must outlive the file. */
typedef struct {
    const tgen_format *format;
    /* The final name; "-" is standard output. For npy and raw it is a folder when there are several
     * arrays or it ends in '/'. */
    const char *path;
    const tgen_array *const *arrays;
    size_t array_count;
    /* JSON. NULL makes a bare file, one of a set: it stores no recipe or digests, is never a
     * folder, and is written straight to `path`, which the caller syncs and renames. */
    const char *recipe;
    tgen_io_options options;
} tgen_output;

/* Refuses what the format cannot hold, and estimates the bytes on disk. It touches no file. */
tgen_status tgen_output_check(const tgen_output *output, uint64_t *bytes, tgen_error *err);

/* True for standard output and npz. They cannot resume, and take their bytes in order: array after
 * array, each box one contiguous run, and the boxes of one call following each other by rank. */
bool tgen_output_is_sequential(const tgen_output *output);

/* "PATH.partial", where the work goes. Caller frees; NULL when memory runs out. */
char *tgen_output_partial(const tgen_output *output);

/* For one rank. Refuses a missing or unwritable folder, an existing output unless `replace`, and
 * one that is never replaced: a device, or a folder with files that we did not write. */
tgen_status tgen_output_inspect(const tgen_output *output, bool replace, tgen_error *err);

/* For one rank. Removes the partial output, whatever its recipe, if there is one. */
tgen_status tgen_output_discard(const tgen_output *output, tgen_error *err);

/* For one rank, once every rank has closed the finished file. Gives it its final name, durably. */
tgen_status tgen_output_publish(const tgen_output *output, bool replace, tgen_error *err);

/* Agreed. Makes the partial output, which must not exist, reserves its space and syncs it, so that
 * a killed run can open it again. A failure leaves nothing behind. TGEN_NO_RESERVE=1 in the
 * environment skips the reserving. */
tgen_status tgen_file_create(const tgen_output *output, MPI_Comm comm, tgen_file **out,
                             tgen_error *err);

typedef enum {
    TGEN_OPEN_READ,
    TGEN_OPEN_RESUME, /* these two also write, and refuse a deflated file */
    TGEN_OPEN_REPAIR  /* restores the length of a truncated file, where its recipe survives */
} tgen_access;

/* Agreed. Opens a file or folder, whose content tells the format, and reads its record. A file
 * with no recipe is a bad request. Only the hints, `aggregate` and `read_back` of `options` count;
 * it may be NULL. */
tgen_status tgen_file_open(const char *path, tgen_access access, const tgen_io_options *options,
                           MPI_Comm comm, tgen_file **out, tgen_error *err);

/* Opens a bare file for reading by this rank alone, and attaches the output's arrays. */
tgen_status tgen_file_open_bare(const tgen_output *output, tgen_file **out, tgen_error *err);

/* What a file says of itself. It is untrusted, and lives as long as the file. */
typedef struct {
    const tgen_format *format;
    char *recipe; /* the text that was given to tgen_file_create */
    bool complete;
    uint64_t digest;   /* of the run; digests are 0 until the file is complete */
    uint64_t *digests; /* of each array, once attached */
    bool deflated;     /* once attached */
    int chunk_ndim;    /* once attached: the chunks of the largest chunked array, or 0 */
    uint64_t chunks[TGEN_MAX_AXES];
} tgen_record;

const tgen_record *tgen_file_record(const tgen_file *file);

/* Agreed. Checks that an opened file holds exactly these arrays, by name, type, shape and length,
 * and makes them readable. They must outlive the file. */
tgen_status tgen_file_attach(tgen_file *file, const tgen_array *const *arrays, size_t count,
                             tgen_error *err);

/* Collective: every rank names the same array, by its index. `data` holds the box densely and is
 * at most 1 GiB. A rank with nothing to write passes a NULL box. */
tgen_status tgen_file_write(tgen_file *file, size_t array, const tgen_box *box, const void *data,
                            tgen_error *err);

/* Reads a box, in any order and in any format. A NULL box reads nothing. A short read fails. */
tgen_status tgen_file_read(tgen_file *file, size_t array, const tgen_box *box, void *data,
                           tgen_error *err);

/* Whether several threads may read this array at once, until another array is used. They may
 * unless it is in chunks. */
bool tgen_file_shares_reads(tgen_file *file, size_t array);

/* Agreed. For when all the data matched: checks what else the format stores, such as ZIP's CRCs. */
tgen_status tgen_file_audit(tgen_file *file, tgen_error *err);

/* Makes this rank's writes durable. Progress is safe once every rank has returned from it. */
tgen_status tgen_file_sync(tgen_file *file, tgen_error *err);

/* Collective, and the last call before closing. Syncs the data, then stores the digests (one an
 * array, equal on all ranks) and the mark of a whole file in place, and syncs those. It may be
 * repeated on a file that is complete already. */
tgen_status tgen_file_finish(tgen_file *file, const uint64_t *digests, uint64_t digest,
                             tgen_error *err);

/* Collective, unless the file was only read. It reports nothing, since only what was synced or
 * finished counts. Accepts NULL. */
void tgen_file_close(tgen_file *file);

#endif
