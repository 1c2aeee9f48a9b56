/* Which row of a table turns which channels: the keys of `rotate` that servers need. */
#ifndef TGEN_COMPILE_ROTATE_POSITIONS_H
#define TGEN_COMPILE_ROTATE_POSITIONS_H

#include "compile/builder.h"

enum { TGEN_MAX_SECTIONS = 8 };

typedef struct {
    bool plain; /* positions count along the axis, and the first channels turn forward */
    bool inverse;
    uint64_t channel; /* the first that turns */
    uint64_t rows;    /* of the table, that are in use from the rotation's `first` on */
    uint64_t sections[TGEN_MAX_SECTIONS], section_count;
    bool interleaved;        /* the sections' order */
    uint64_t outer, batches; /* as in the step */
    double *list;            /* owned: every position, less the least; or NULL */
    uint64_t count;
} tgen_positions;

/* Reads `channels`, `inverse`, `positions`, `sections` and `order`, and moves `r->first` to the
 * least position. `positions` starts zeroed. A key with its default is left out of the recipe. */
void tgen_positions_read(tgen_positions *positions, const tgen_builder *builder,
                         tgen_params *rotate, int axis, tgen_rotation *r);

/* Completes a step that has its rotation, and gives it a table whose first `own` doubles are the
 * caller's to fill. NULL, and a failure, when memory runs out. */
double *tgen_positions_add_table(const tgen_positions *positions, tgen_builder *builder,
                                 tgen_step *step, uint64_t own);

void tgen_positions_free(tgen_positions *positions);

#endif
