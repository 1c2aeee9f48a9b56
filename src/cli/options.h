/* The command line, parsed. A new option is a field here and a row in options.c. */
#ifndef TGEN_CLI_OPTIONS_H
#define TGEN_CLI_OPTIONS_H

#include "base/array.h"

#include <jansson.h>

typedef enum { TGEN_DEVICE_AUTO, TGEN_DEVICE_CPU, TGEN_DEVICE_GPU } tgen_device_choice;
typedef enum { TGEN_AGGREGATE_AUTO, TGEN_AGGREGATE_ON, TGEN_AGGREGATE_OFF } tgen_aggregate_choice;

enum { TGEN_MAX_HINTS = 64 };

typedef struct {
    int ndim; /* 0 when not given */
    uint64_t along[TGEN_MAX_AXES];
} tgen_extents;

typedef struct {
    size_t count;
    const char *items[TGEN_MAX_HINTS];
} tgen_hints;

typedef struct {
    bool given;
    uint64_t value;
} tgen_expected;

/* What was not given is 0 or NULL. Texts point into argv. */
typedef struct tgen_options {
    const struct tgen_command *command;
    const char *path; /* the command's argument */

    const char *job, *like;
    json_t *flags, *params; /* as in tgen_request */

    const char *output, *format;
    bool force, resume, digest_only, dry_run;
    tgen_expected expect;
    uint64_t checkpoint, ranks;

    tgen_extents grid, chunks;
    uint64_t deflate, align;
    tgen_hints hints;
    int aggregate; /* a tgen_aggregate_choice */

    int device; /* a tgen_device_choice */
    uint64_t threads, slab;
    const char *isa;

    bool repair;
    const char *written_by;
    const char *dir;

    bool stats, as_job;
    const char *plot, *tensor;

    bool json, quiet;
    const char *report;
} tgen_options;

/* A row of the table of options. One with no name is a heading for the rows below it. */
typedef struct tgen_option {
    const char *name;
    char letter;
    const char *argument; /* NULL for a switch. A choice lists its words: "auto|on|off" */
    tgen_status (*read)(const struct tgen_option *option, const char *text, void *field,
                        tgen_error *err);
    size_t offset; /* of the field in tgen_options */
    const char *help;
    uint64_t min, max; /* of a count */
} tgen_option;

extern const tgen_option tgen_option_table[];
extern const size_t tgen_option_count;

/* Reads argv, without MPI. It prints only for --help and --version, and leaves `command` NULL then.
 * Free the options even after a failure. */
tgen_status tgen_options_parse(tgen_options *options, int argc, char **argv, tgen_error *err);
void tgen_options_free(tgen_options *options);

#endif
