/* Tensor names: what they may hold, and the patterns that stand for many. */
#ifndef TGEN_RECIPE_NAMES_H
#define TGEN_RECIPE_NAMES_H

#include "base/text.h"

#include <jansson.h>

enum { TGEN_MAX_NAME = 512, TGEN_MAX_NAME_PART = 200, TGEN_MAX_TENSORS = 200000 };

typedef struct {
    char text[TGEN_MAX_NAME + 1];
} tgen_name;

/* Refuses text that a terminal, a YAML reader or a pattern would take for more than text. */
tgen_status tgen_name_check_text(const char *text, tgen_error *err);

/* Also refuses a name that is unsafe as an HDF5 path, a ZIP entry or a relative file path. */
tgen_status tgen_name_check(const char *name, tgen_error *err);

/* Text that has passed either check, as a JSON string. */
void tgen_name_print(FILE *out, const char *name);

/* A pattern may hold {FIRST..LAST}, {a,b,c} and {EXPRESSION}. This gives the `count` of names that
 * it stands for, at most TGEN_MAX_TENSORS, and name `index` of them if there is one. The last
 * braces vary fastest. */
tgen_status tgen_name_expand(const char *pattern, const json_t *variables, uint64_t index,
                             tgen_name *name, uint64_t *count, tgen_error *err);

#endif
