/* A stored array, and a block of one: what recipes, the pipeline and file formats all speak of. */
#ifndef TGEN_BASE_ARRAY_H
#define TGEN_BASE_ARRAY_H

#include "base/dtype.h"
#include "tgen.h"

enum { TGEN_MAX_AXES = 32 };

typedef enum {
    TGEN_UNPACKED,
    TGEN_PACKED,      /* two 4-bit codes a byte, the even element in the low nibble */
    TGEN_PACKED_CK_I4 /* Composable Kernel's pk_i4: value + 8, the even element in the high one */
} tgen_packing;

struct tgen_array {
    char *name;              /* the tensor's, then "/" and the part, unless that is renamed */
    const char *part;        /* "cos", "codes", ...; NULL for a tensor of one array */
    const tgen_dtype *dtype; /* never a block type */
    tgen_packing packing;
    int ndim;
    bool scalar; /* its one axis, of one item, is not shown */
    /* Each has TGEN_MAX_AXES entries, which the arrays of alike tensors share. */
    uint64_t *shape;          /* in items, after the slice; a packed item is one byte */
    uint64_t *whole, *origin; /* the shape before it, and its start */
    uint32_t item_bytes;
    uint64_t bytes;
    const struct tgen_tensor *tensor; /* what it is made from; opaque to file formats */
};

/* Items [start, start + count) along each axis of an array's `shape`. */
typedef struct tgen_box {
    uint64_t start[TGEN_MAX_AXES], count[TGEN_MAX_AXES];
} tgen_box;

/* The axes that a header or a caller is told of. */
static inline int tgen_shown_ndim(const tgen_array *array) {
    return array->scalar ? 0 : array->ndim;
}

static inline uint64_t tgen_box_bytes(const tgen_array *array, const tgen_box *box) {
    uint64_t bytes = array->item_bytes;
    for (int axis = 0; axis < array->ndim; axis++)
        bytes *= box->count[axis];
    return bytes;
}

#endif
