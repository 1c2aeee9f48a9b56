/* One file of a set, made by one rank alone. */
#ifndef TGEN_DATASET_MEMBER_H
#define TGEN_DATASET_MEMBER_H

#include "dataset/manifest.h"
#include "dataset/path.h"
#include "run/pipeline.h"

/* One tensor of a set, summed over files. */
typedef struct {
    uint64_t bytes, digest;
} tgen_tally;

/* What a rank keeps from one file to the next. */
typedef struct {
    const tgen_fileset *files;
    const char *folder;
    const tgen_format *format;
    tgen_io_options options;
    tgen_pipeline *pipeline;
    bool trusted;        /* the device has been checked on a file's arrays */
    tgen_tally *tallies; /* of the files that this rank has made, for each tensor */
    size_t tensor_count;
} tgen_maker;

/* Refuses the options that are for a file that ranks share. */
tgen_status tgen_maker_check_options(const tgen_options *options, tgen_error *err);

/* Agreed. Opens the run's device, and refuses files that the format cannot hold. Close it after a
 * failure too. With no `folder`, it makes only digests. `io_threads` is tgen_run_open_device's. */
tgen_status tgen_maker_open(tgen_maker *maker, tgen_run *run, const tgen_manifest *manifest,
                            const char *folder, int io_threads, tgen_error *err);
void tgen_maker_close(tgen_maker *maker);

/* Refuses a first file that the format cannot hold, and estimates what it needs beyond its data. */
tgen_status tgen_member_check(const tgen_manifest *manifest, const tgen_io_options *options,
                              uint64_t *overhead, tgen_error *err);

typedef struct {
    uint64_t number;
    tgen_path path;
    tgen_recipe *recipe;
    tgen_output output; /* it points into the member */
    uint64_t *digests;  /* of each array */
    uint64_t digest;    /* the file's part of the set's, once it has been made */
} tgen_member;

/* Close it after a failure too. */
tgen_status tgen_member_open(tgen_member *member, const tgen_maker *maker, uint64_t number,
                             tgen_error *err);
void tgen_member_close(tgen_member *member);

/* Makes the file's data, and hands it to a sink. */
tgen_status tgen_member_make(tgen_member *member, tgen_maker *maker, tgen_sink sink,
                             tgen_error *err);

/* These are a sweep's callbacks, for a maker. A file is written under a partial name, and then
 * replaces whatever had its final one. */
tgen_status tgen_maker_write(void *self, uint64_t number, uint64_t *digest, tgen_error *err);
tgen_status tgen_maker_digest(void *self, uint64_t number, uint64_t *digest, tgen_error *err);
tgen_status tgen_maker_sync(void *self, tgen_error *err);

#endif
