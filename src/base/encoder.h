/* How values become a type's codes. Each row of the dtype table names its own. */
#ifndef TGEN_BASE_ENCODER_H
#define TGEN_BASE_ENCODER_H

/* A back end may use a conversion instruction only for the encoder that has its type's name. */
typedef enum {
    TGEN_ENCODER_NONE,      /* no values can be stored as this type */
    TGEN_ENCODER_WIDE,      /* f32 and f64, whose values are their codes */
    TGEN_ENCODER_INTEGER,   /* two's complement */
    TGEN_ENCODER_BLOCKS,    /* by its scale rule, then by its element type's encoder */
    TGEN_ENCODER_MINIFLOAT, /* any signed float of up to 16 bits, from its row's numbers alone */
    TGEN_ENCODER_F16,
    TGEN_ENCODER_BF16,
    TGEN_ENCODER_E4M3FN,
    TGEN_ENCODER_E5M2,
    TGEN_ENCODER_E4M3FNUZ,
    TGEN_ENCODER_E5M2FNUZ,
    TGEN_ENCODER_E2M1,
    TGEN_ENCODER_E8M0
} tgen_encoder;

/* How a block's largest magnitude becomes its scale. */
typedef enum {
    TGEN_SCALE_NONE,
    TGEN_SCALE_MX,    /* a power of two, in e8m0 */
    TGEN_SCALE_RATIO, /* over the element's largest value; only `quantize` has this */
    TGEN_SCALE_NV     /* in e4m3fn, under an f32 scale for the whole tensor */
} tgen_scale_rule;

enum { TGEN_MX_BLOCK = 32, TGEN_NV_BLOCK = 16 };

#endif
