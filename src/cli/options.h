/* Reading the command line. */
#ifndef TGEN_CLI_OPTIONS_H
#define TGEN_CLI_OPTIONS_H

#include "run/options.h"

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
