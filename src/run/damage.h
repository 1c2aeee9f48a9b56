/* Where an array in a file differs from its recipe, in a record of fixed size.
 *
 * Elements are those of the array as stored, numbered in row-major order. */
#ifndef TGEN_RUN_DAMAGE_H
#define TGEN_RUN_DAMAGE_H

#include "run/span.h"

#include <mpi.h>

enum { TGEN_MAX_RANGES = 16, TGEN_MAX_EXAMPLES = 8 };

typedef struct {
    uint64_t begin, end;
} tgen_range;

typedef struct {
    uint64_t element;
    unsigned char expected[TGEN_WIDEST_ITEM], actual[TGEN_WIDEST_ITEM];
} tgen_mismatch;

/* All zeros is no damage. Each list has a spare place, for adding to it when it is full. */
typedef struct {
    uint64_t elements;
    size_t range_count, example_count;
    tgen_range
        ranges[TGEN_MAX_RANGES + 1]; /* in order. They hold every bad element, and some good ones */
    tgen_mismatch examples[TGEN_MAX_EXAMPLES + 1]; /* the first bad elements, in order */
} tgen_damage;

/* A box of an array, as the recipe gives it and as the file has it. */
typedef struct {
    const tgen_array *array;
    const tgen_box *box;
    const unsigned char *expected, *actual;
} tgen_twins;

/* Adds the differences within `part`, which lies in the twins' box. */
void tgen_damage_survey(tgen_damage *damage, const tgen_twins *twins, const tgen_box *part);

/* Collective. Gives every rank the sum of what all have found. */
void tgen_damage_pool(tgen_damage *damage, MPI_Comm comm);

/* {tensor, array, bad_elements, ranges: [[begin, end], ...]} */
json_t *tgen_damage_to_json(const tgen_damage *damage, const tgen_array *array);

/* {tensor, array, index: [...], expected, actual} */
json_t *tgen_mismatch_to_json(const tgen_mismatch *mismatch, const tgen_array *array);

/* Tells the same on stderr. */
void tgen_damage_print(const tgen_damage *damage, const tgen_array *array);

/* The box of one element. */
tgen_box tgen_box_of_element(const tgen_array *array, uint64_t element);

#endif
