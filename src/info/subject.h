/* What `info` looks at: one file, or a dataset of many. */
#ifndef TGEN_INFO_SUBJECT_H
#define TGEN_INFO_SUBJECT_H

#include "dataset/manifest.h"
#include "run/run.h"

/* An open file and what it holds. */
typedef struct {
    tgen_file *file;
    tgen_recipe *recipe;
} tgen_source;

typedef struct {
    char *path;   /* that was opened: maybe the partial form of the one that was named */
    char *output; /* the name that it has, or will have, once it is whole */
    const char *format;
    const tgen_recipe *recipe; /* as stored, so a dataset's has `files` */
    bool complete;
    uint64_t digest, bytes;
    tgen_error damage; /* empty unless the file contradicts its recipe */

    tgen_source single;     /* empty for a dataset */
    tgen_manifest manifest; /* empty for a file */
} tgen_subject;

/* Agreed. Damage is no failure, as long as the recipe can be read. Close the subject in any case.
 */
tgen_status tgen_subject_open(tgen_subject *subject, const tgen_run *run, tgen_error *err);
void tgen_subject_close(tgen_subject *subject);

/* For one rank. Opens a dataset's file of this number; any other subject lends its only one. Close
 * the source in any case. */
tgen_status tgen_subject_open_source(const tgen_subject *subject, uint64_t number,
                                     tgen_source *source, tgen_error *err);
void tgen_subject_close_source(const tgen_subject *subject, tgen_source *source);

#endif
