/* The table of element types. */
#ifndef TGEN_BASE_DTYPE_H
#define TGEN_BASE_DTYPE_H

#include "base/encoder.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    TGEN_KIND_FLOAT,
    TGEN_KIND_SIGNED,
    TGEN_KIND_UNSIGNED,
    TGEN_KIND_BOOL,
    TGEN_KIND_BLOCK,  /* stored as two arrays, of its `element` and `scale` types */
    TGEN_KIND_COMPLEX /* pairs of `element`; only RoPE's complex layout stores these */
} tgen_kind;

/* Which codes of a float are not numbers. */
typedef enum {
    TGEN_CODES_IEEE,   /* the top exponent is inf or NaN */
    TGEN_CODES_FN,     /* all ones, of either sign, is NaN */
    TGEN_CODES_FNUZ,   /* negative zero's code is NaN */
    TGEN_CODES_FINITE, /* none */
    TGEN_CODES_POWER   /* an unsigned exponent with no zero; all ones is NaN */
} tgen_codes;

typedef struct tgen_dtype {
    const char *name;
    const char *aliases; /* separated by spaces */
    tgen_kind kind;
    tgen_encoder encoder;
    int bits;                /* 4-bit types are packed two to a byte; 6-bit ones take a byte */
    const char *numpy;       /* npy's descr, or NULL where numpy lacks the type */
    const char *safetensors; /* NULL where safetensors' readers lack it */
    int exponent_bits, mantissa_bits, bias;
    tgen_codes codes;
    tgen_scale_rule scale_rule;
    int block; /* elements that share a scale */
    const char *element, *scale;
} tgen_dtype;

extern const tgen_dtype tgen_dtypes[];
extern const size_t tgen_dtype_count;

/* By name or alias, in any case, with or without "torch." or "np." in front. NULL if unknown. */
const tgen_dtype *tgen_dtype_find(const char *name);

static inline bool tgen_dtype_is_integer(const tgen_dtype *type) {
    return type->kind == TGEN_KIND_SIGNED || type->kind == TGEN_KIND_UNSIGNED ||
           type->kind == TGEN_KIND_BOOL;
}

/* The number that a code of a float, integer or bool type stands for. */
double tgen_dtype_decode(const tgen_dtype *type, uint64_t code);

/* The code of a float type's largest finite value. Codes from 0 up to it ascend in value. */
uint64_t tgen_dtype_max_code(const tgen_dtype *type);

#endif
