/* Paths inside a dataset's folder, by value. */
#ifndef TGEN_DATASET_PATH_H
#define TGEN_DATASET_PATH_H

#include "recipe/fileset.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define TGEN_PARTIAL ".partial"

/* Below a folder whose path is at most this long, no path is ever cut short. */
enum { TGEN_MAX_FOLDER_BYTES = PATH_MAX - sizeof(tgen_file_path) - 64 };

typedef struct {
    char text[PATH_MAX];
} tgen_path;

static inline tgen_path tgen_path_in(const char *folder, const char *name, const char *suffix) {
    tgen_path path;
    const char *slash = *folder && folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path.text, sizeof path.text, "%s%s%s%s", folder, slash, name, suffix) >= PATH_MAX)
        path.text[0] = '\0'; /* which names nothing */
    return path;
}

#endif
