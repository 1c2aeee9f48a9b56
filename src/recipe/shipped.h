/* The jobs of jobs/, which cmake/library.cmake builds into the library. */
#ifndef TGEN_RECIPE_SHIPPED_H
#define TGEN_RECIPE_SHIPPED_H

#include <stddef.h>

typedef struct {
    const char *name, *text;
} tgen_shipped;

extern const tgen_shipped tgen_shipped_jobs[];
extern const size_t tgen_shipped_count;

#endif
