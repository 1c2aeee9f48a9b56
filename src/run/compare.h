/* The sinks that compare a file with its recipe, and that rewrite what differs. */
#ifndef TGEN_RUN_COMPARE_H
#define TGEN_RUN_COMPARE_H

#include "run/damage.h"
#include "run/pipeline.h"
#include "run/writers.h"

enum { TGEN_MAX_READERS = 4 };

/* Set the first fields, and leave the others 0. One rank alone may use it, on MPI_COMM_SELF. */
typedef struct {
    tgen_file *file; /* attached */
    const tgen_array *const *arrays;
    size_t array_count;
    MPI_Comm comm;         /* the task's */
    tgen_writers *writers; /* or NULL; is charged with the bad elements */
    int readers;           /* threads that read and compare; 0 counts as 1 */

    tgen_damage **damage;  /* NULL while all is well; then one an array, NULL for the good ones */
    uint64_t bad_elements; /* these two are set by tgen_comparison_pool */
    size_t bad_arrays;
    uint64_t repaired_bytes; /* by this rank */
    unsigned char *buffer;
    uint64_t buffer_bytes;
} tgen_comparison;

/* Notes differences and goes on, so a task succeeds whatever it finds. */
tgen_sink tgen_comparison_sink(tgen_comparison *comparison);

/* Agreed, after that task. Gives every rank what all have found. */
tgen_status tgen_comparison_pool(tgen_comparison *comparison, tgen_error *err);

/* Agreed, after pooling. Goes over the damaged ranges again, and rewrites the pages that differ. */
tgen_status tgen_comparison_repair(tgen_comparison *comparison, tgen_pipeline *pipeline,
                                   bool shows_progress, tgen_error *err);

/* Appends to two JSON lists an entry for each damaged array, and the first few bad elements. Either
 * list may be NULL. */
void tgen_comparison_describe(const tgen_comparison *comparison, json_t *damage,
                              json_t *mismatches);

/* Tells of the first few damaged arrays on stderr. */
void tgen_comparison_print(const tgen_comparison *comparison);

/* Frees what it has found, and its buffer. The file stays open. */
void tgen_comparison_free(tgen_comparison *comparison);

#endif
