#include "base/dtype.h"

#include "base/size.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define FLOAT(how, e, m, b, c)                                                                     \
    .kind = TGEN_KIND_FLOAT, .encoder = TGEN_ENCODER_##how, .bits = 1 + (e) + (m),                 \
    .exponent_bits = (e), .mantissa_bits = (m), .bias = (b), .codes = TGEN_CODES_##c
#define INTEGER(k, b) .kind = TGEN_KIND_##k, .encoder = TGEN_ENCODER_INTEGER, .bits = (b)
#define BLOCK(rule, e, s)                                                                          \
    .kind = TGEN_KIND_BLOCK, .encoder = TGEN_ENCODER_BLOCKS, .scale_rule = TGEN_SCALE_##rule,      \
    .block = TGEN_##rule##_BLOCK, .element = (e), .scale = (s)
#define COMPLEX(b, e) .kind = TGEN_KIND_COMPLEX, .bits = (b), .element = (e)
#define STORED(npy, st) .numpy = (npy), .safetensors = (st)

const tgen_dtype tgen_dtypes[] = {
    {"f64", "float64 double fp64 float_ np.float numpy.float", FLOAT(WIDE, 11, 52, 1023, IEEE),
     STORED("<f8", "F64")},
    {"f32", "float32 float single fp32", FLOAT(WIDE, 8, 23, 127, IEEE), STORED("<f4", "F32")},
    {"f16", "float16 half fp16", FLOAT(F16, 5, 10, 15, IEEE), STORED("<f2", "F16")},
    {"bf16", "bfloat16", FLOAT(BF16, 8, 7, 127, IEEE), STORED(NULL, "BF16")},
    {"e4m3fn", "float8_e4m3fn e4m3 f8_e4m3", FLOAT(E4M3FN, 4, 3, 7, FN), STORED(NULL, "F8_E4M3")},
    {"e5m2", "float8_e5m2 f8_e5m2", FLOAT(E5M2, 5, 2, 15, IEEE), STORED(NULL, "F8_E5M2")},
    {"e4m3fnuz", "float8_e4m3fnuz", FLOAT(E4M3FNUZ, 4, 3, 8, FNUZ), STORED(NULL, "F8_E4M3FNUZ")},
    {"e5m2fnuz", "float8_e5m2fnuz", FLOAT(E5M2FNUZ, 5, 2, 16, FNUZ), STORED(NULL, "F8_E5M2FNUZ")},
    {"e2m3", "float6_e2m3fn", FLOAT(MINIFLOAT, 2, 3, 1, FINITE)},
    {"e3m2", "float6_e3m2fn", FLOAT(MINIFLOAT, 3, 2, 3, FINITE)},
    {"e2m1", "float4_e2m1fn float4_e2m1fn_x2 fp4 f4x2", FLOAT(E2M1, 2, 1, 1, FINITE),
     STORED(NULL, "F4")},
    {"e8m0", "float8_e8m0fnu", .kind = TGEN_KIND_FLOAT, .encoder = TGEN_ENCODER_E8M0, .bits = 8,
     .exponent_bits = 8, .bias = 127, .codes = TGEN_CODES_POWER, STORED(NULL, "F8_E8M0")},
    {"i8", "int8 np.byte numpy.byte", INTEGER(SIGNED, 8), STORED("|i1", "I8")},
    {"i16", "int16 short", INTEGER(SIGNED, 16), STORED("<i2", "I16")},
    {"i32", "int32 intc torch.int", INTEGER(SIGNED, 32), STORED("<i4", "I32")},
    {"i64", "int64 long longlong int_ intp", INTEGER(SIGNED, 64), STORED("<i8", "I64")},
    {"u8", "uint8 ubyte", INTEGER(UNSIGNED, 8), STORED("|u1", "U8")},
    {"u16", "uint16 ushort", INTEGER(UNSIGNED, 16), STORED("<u2", "U16")},
    {"u32", "uint32 uintc", INTEGER(UNSIGNED, 32), STORED("<u4", "U32")},
    {"u64", "uint64 ulong ulonglong uintp", INTEGER(UNSIGNED, 64), STORED("<u8", "U64")},
    {"int4", "pk_i4", INTEGER(SIGNED, 4)},
    {"uint4", "", INTEGER(UNSIGNED, 4)},
    {"bool", "bool_", INTEGER(BOOL, 8), STORED("|b1", "BOOL")},
    {"mxfp8", "mxfp8-e4m3 mxfp8_e4m3", BLOCK(MX, "e4m3fn", "e8m0")},
    {"mxfp8-e5m2", "mxfp8_e5m2", BLOCK(MX, "e5m2", "e8m0")},
    {"mxfp6", "mxfp6-e2m3 mxfp6_e2m3", BLOCK(MX, "e2m3", "e8m0")},
    {"mxfp6-e3m2", "mxfp6_e3m2", BLOCK(MX, "e3m2", "e8m0")},
    {"mxfp4", "mxfp4-e2m1 mxfp4_e2m1", BLOCK(MX, "e2m1", "e8m0")},
    {"nvfp4", "", BLOCK(NV, "e2m1", "e4m3fn")},
    {"complex64", "", COMPLEX(64, "f32"), STORED("<c8", "C64")},
    {"complex128", "", COMPLEX(128, "f64"), STORED("<c16", NULL)},
};
const size_t tgen_dtype_count = TGEN_COUNT_OF(tgen_dtypes);

static bool is_listed(const char *list, const char *name) {
    while (*list) {
        size_t length = strcspn(list, " ");
        if (strncasecmp(list, name, length) == 0 && name[length] == '\0')
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

static const tgen_dtype *find_exactly(const char *name) {
    for (size_t i = 0; i < tgen_dtype_count; i++)
        if (strcasecmp(name, tgen_dtypes[i].name) == 0 || is_listed(tgen_dtypes[i].aliases, name))
            return &tgen_dtypes[i];
    return NULL;
}

/* A name that the libraries disagree on is listed with its module. */
const tgen_dtype *tgen_dtype_find(const char *name) {
    static const char *const modules[] = {"torch.", "np.", "numpy.", "ml_dtypes."};
    const tgen_dtype *type = find_exactly(name);
    for (size_t i = 0; i < TGEN_COUNT_OF(modules) && !type; i++)
        if (strncasecmp(name, modules[i], strlen(modules[i])) == 0)
            type = find_exactly(name + strlen(modules[i]));
    return type;
}

uint64_t tgen_dtype_max_code(const tgen_dtype *type) {
    uint64_t ones = (UINT64_C(1) << (type->exponent_bits + type->mantissa_bits)) - 1;
    switch (type->codes) {
    case TGEN_CODES_IEEE: return ones - (UINT64_C(1) << type->mantissa_bits);
    case TGEN_CODES_FN:
    case TGEN_CODES_POWER: return ones - 1;
    default: return ones;
    }
}

static double decode_float(const tgen_dtype *type, uint64_t code) {
    int m = type->mantissa_bits;
    uint64_t sign_bit = UINT64_C(1) << (type->exponent_bits + m), one = UINT64_C(1) << m;
    uint64_t magnitude = code & (sign_bit - 1), max = tgen_dtype_max_code(type);
    double sign = code & sign_bit ? -1 : 1;
    if (magnitude > max)
        return type->codes == TGEN_CODES_IEEE && magnitude == max + 1 ? sign * INFINITY : NAN;
    if (type->codes == TGEN_CODES_FNUZ && code == sign_bit)
        return NAN;
    int exponent = (int)(magnitude >> m);
    if (exponent == 0 && type->codes != TGEN_CODES_POWER)
        return sign * ldexp((double)magnitude, 1 - type->bias - m);
    return sign * ldexp((double)(one + magnitude % one), exponent - type->bias - m);
}

double tgen_dtype_decode(const tgen_dtype *type, uint64_t code) {
    int unused = 64 - type->bits;
    if (type->kind == TGEN_KIND_FLOAT)
        return decode_float(type, code);
    if (type->kind == TGEN_KIND_SIGNED)
        return (double)((int64_t)(code << unused) >> unused);
    return (double)code;
}
