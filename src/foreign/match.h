/* An array of a recipe beside the array of that name in another program's file. */
#ifndef TGEN_FOREIGN_MATCH_H
#define TGEN_FOREIGN_MATCH_H

#include "foreign/source.h"

typedef struct {
    const tgen_array *array;
    const tgen_foreign_array *found;
    const tgen_dtype *other_type; /* of `found`, where values are compared instead of codes */
    size_t index;                 /* in the recipe */
} tgen_match;

/* Gives TGEN_DATA_DIFFER, with the cause, unless `found` has the array's shape and type. With
 * `by_value` another type of number will do. */
tgen_status tgen_match_fit(tgen_match *match, bool by_value, tgen_error *err);

/* What compares matches, a piece at a time. Set the first fields, and leave the others 0. */
typedef struct {
    tgen_source *source;
    tgen_context *context;
    double rtol, atol;
    uint64_t slab;
    bool repairs; /* rewrites the pieces that differ */
    /* With the matches laid end to end, the pieces that begin in this range are its own. */
    uint64_t begin, end;

    uint64_t passed, compared_bytes, repaired_bytes;
    double reading_seconds, generating_seconds;
    unsigned char *expected, *actual, *spare;
    size_t room;
} tgen_matcher;

/* Adds its pieces' differences to `report`, and the recipe's digest of them to `digest`. */
tgen_status tgen_matcher_compare(tgen_matcher *matcher, const tgen_match *match,
                                 tgen_check_report *report, uint64_t *digest, tgen_error *err);

void tgen_matcher_free(tgen_matcher *matcher);

/* The place of an element that a report names. The last axis of a packed array counts codes. */
void tgen_element_place(const tgen_array *array, uint64_t element, uint64_t *place);

#endif
