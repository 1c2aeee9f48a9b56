/* Formats of one array a file, with the record in a sidecar: FILE.tgen.json beside a single file,
 * or tgen.json in a folder of them. Private to io/. */
#ifndef TGEN_IO_LOOSE_H
#define TGEN_IO_LOOSE_H

#include "io/format.h"

#define TGEN_SIDECAR "tgen.json"

/* These are the format's methods. */
tgen_status tgen_loose_check(const tgen_output *output, uint64_t *overhead, tgen_error *err);
tgen_status tgen_loose_create(tgen_file *file, tgen_error *err);
tgen_status tgen_loose_read_record(tgen_file *file, tgen_error *err);
tgen_status tgen_loose_attach(tgen_file *file, tgen_error *err);
tgen_status tgen_loose_stamp(tgen_file *file, tgen_error *err);
void tgen_loose_release(tgen_file *file);

#define TGEN_LOOSE_METHODS                                                                         \
    .check = tgen_loose_check, .create = tgen_loose_create, .read_record = tgen_loose_read_record, \
    .attach = tgen_loose_attach, .stamp = tgen_loose_stamp, .release = tgen_loose_release

bool tgen_output_is_folder(const tgen_output *output);

/* The path of the file that holds an array. Caller frees. */
char *tgen_loose_path(const tgen_file *file, size_t array);

/* The usual path of the file's record. Caller frees. */
char *tgen_loose_sidecar(const tgen_file *file);

/* Makes `fd` that of the file that holds an array. It does nothing unless the file is a folder. */
tgen_status tgen_loose_select(tgen_file *file, size_t array, tgen_error *err);

/* Whether the file at `path` is a sidecar that we wrote. */
bool tgen_loose_is_record(const char *path);

/* A file and its sidecar are renamed one after the other, the file first. If a run was killed in
 * between, this is the sidecar that it left under the partial name; else NULL. Caller frees. */
char *tgen_loose_pending_sidecar(const char *path);

/* Refuses a folder that holds anything but its record and the files listed there. With `remove`,
 * it then removes them and the folder. */
tgen_status tgen_loose_claim_folder(const char *path, bool remove, tgen_error *err);

/* Compares the bytes at `offset` with an array's npy header, or with `repair` replaces them. */
tgen_status tgen_npy_expect_header(int fd, uint64_t offset, const tgen_array *array, bool repair,
                                   tgen_error *err);

#endif
