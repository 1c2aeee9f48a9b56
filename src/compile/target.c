#include "compile/target.h"

#include "base/size.h"

bool tgen_saturates_by_default(const tgen_dtype *element) {
    return element->bits <= 8 || tgen_dtype_is_integer(element);
}

static void read_rounding(tgen_target *target, tgen_params *params) {
    static const char *const modes[] = {"nearest", "stochastic", "ck-stochastic"};
    static const char *const sources[] = {"f32", "f16", NULL};
    tgen_params round;
    tgen_params_open_choice(&round, params, "round", modes[0]);
    target->rounding =
        (tgen_rounding)tgen_params_pick(&round, modes, TGEN_COUNT_OF(modes), sizeof *modes);
    if (target->rounding == TGEN_ROUND_CK) {
        target->ck_seed = (uint32_t)tgen_param_int(&round, "seed", 1254739, 0, UINT32_MAX);
        target->ck_from_f16 = tgen_param_word(&round, "from", sources, 0) == 1;
    }
    tgen_params_close(&round);
}

static void read_tensor_scale(tgen_target *target, tgen_params *params) {
    static const char *const words[] = {"auto", NULL};
    const json_t *value = tgen_param_setting(params, "tensor_scale");
    target->has_scale = value != NULL;
    target->scale_pending =
        json_is_string(value) && tgen_text_same(json_string_value(value), words[0]);
    if (target->scale_pending) {
        tgen_param_word(params, "tensor_scale", words, 0);
    } else if (value) {
        double scale = tgen_param_real(params, "tensor_scale", 1);
        if (scale >= TGEN_LEAST_TENSOR_SCALE && scale <= TGEN_MOST_TENSOR_SCALE)
            target->tensor_scale = (float)scale;
        else
            tgen_params_refuse(params, "tensor_scale", "must be auto, or from 2^-100 to 2^120");
    }
}

static bool widens_exactly(const tgen_target *target, const tgen_dtype *wider) {
    if (tgen_dtype_is_integer(target->type))
        return target->type->bits <= wider->mantissa_bits + 1;
    bool scaled = target->scale_pending || target->tensor_scale != 1 ||
                  target->type->scale_rule == TGEN_SCALE_RATIO;
    return scaled ? wider->bits == 32 : target->element->mantissa_bits <= wider->mantissa_bits;
}

static void read_wider(tgen_target *target, tgen_params *params) {
    const tgen_dtype *bf16 = tgen_dtype_find("bf16"), *f32 = tgen_dtype_find("f32"), *wider;
    const char *word = json_string_value(tgen_param_setting(params, "store_as"));
    if (word && tgen_text_same(word, "auto")) {
        wider = widens_exactly(target, bf16) ? bf16 : f32;
        tgen_param_record(params, "store_as", json_string(wider->name));
    } else {
        wider = tgen_param_dtype(params, "store_as", NULL);
    }
    if (!wider || wider == target->type)
        return;
    if (wider == tgen_dtype_find("u8") && target->element->bits <= 8)
        target->as_bytes = true;
    else if (wider != bf16 && wider != f32)
        tgen_params_refuse(params, "store_as",
                           "must be bf16 or f32, auto, or u8 for a type of at most 8 bits; not %s",
                           wider->name);
    else if (!widens_exactly(target, wider))
        tgen_params_refuse(params, "store_as", "%s cannot hold every value of %s%s", wider->name,
                           target->type->name,
                           target->has_scale                              ? " with a tensor scale"
                           : target->type->scale_rule == TGEN_SCALE_RATIO ? " times its scale"
                                                                          : "");
    else
        target->wider = wider;
}

void tgen_target_read(tgen_target *target, tgen_params *params, const char *default_dtype) {
    const tgen_dtype *type = tgen_param_dtype(params, "dtype", default_dtype);
    if (type->kind == TGEN_KIND_COMPLEX) {
        tgen_params_refuse(params, "dtype", "%s is only what rope:layout=complex makes of %s",
                           type->name, type->element);
        type = tgen_dtype_find(type->element);
    }
    tgen_target_read_for(target, params, type);
}

tgen_target tgen_target_of(const tgen_dtype *type) {
    const tgen_dtype *element = type->block ? tgen_dtype_find(type->element) : type;
    return (tgen_target){.type = type,
                         .element = element,
                         .saturate = tgen_saturates_by_default(element),
                         .tensor_scale = 1};
}

void tgen_target_read_for(tgen_target *target, tgen_params *params, const tgen_dtype *type) {
    static const char *const overflows[] = {"ieee", "saturate", NULL};
    static const char *const scale_rules[] = {"floor", "rceil", NULL};
    *target = tgen_target_of(type);
    read_rounding(target, params);
    target->saturate = tgen_param_word(params, "overflow", overflows, target->saturate);
    if (type->block && !target->saturate)
        tgen_params_refuse(params, "overflow", "%s always saturates", type->name);
    if (type->scale_rule == TGEN_SCALE_MX)
        target->ceiling = tgen_param_word(params, "scale_round", scale_rules, 0);
    else if (type->scale_rule == TGEN_SCALE_NV)
        read_tensor_scale(target, params);
    read_wider(target, params);
}

double tgen_largest_value(const tgen_dtype *type) {
    return tgen_dtype_decode(type, tgen_dtype_max_code(type));
}

tgen_minifloat tgen_minifloat_of(const tgen_dtype *type, bool saturate) {
    uint32_t max_code = (uint32_t)tgen_dtype_max_code(type);
    uint32_t beyond = max_code + (type->codes != TGEN_CODES_FINITE);
    uint32_t quiet = type->codes == TGEN_CODES_IEEE ? 1U << (type->mantissa_bits - 1) : 0;
    uint32_t overflow_code = saturate ? max_code : beyond;
    float tiny = ldexpf(1, 1 - type->bias - type->mantissa_bits);
    return (tgen_minifloat){.encoder = type->encoder,
                            .dropped = 23 - (uint32_t)type->mantissa_bits,
                            .rebias = (uint32_t)(127 - type->bias) << 23,
                            .least_normal = (uint32_t)(128 - type->bias) << 23,
                            .tiny = tiny,
                            .rounder = tiny * 0x1p23f,
                            .max = (float)tgen_largest_value(type),
                            .max_code = max_code,
                            .overflow_code = overflow_code,
                            .nan_code = beyond | quiet,
                            .sign_code = 1U << (type->bits - 1),
                            .sign_shift = 32 - (uint32_t)type->bits,
                            .least_signed_code = type->codes == TGEN_CODES_FNUZ,
                            .overflow_bits =
                                tgen_bits_f32((float)tgen_dtype_decode(type, overflow_code))};
}

/* A float type's finite values in ascending order, with 0 at ordinal 0. */
static double value_at(const tgen_dtype *type, tgen_int ordinal) {
    return ordinal < 0 ? -tgen_dtype_decode(type, (uint64_t)-ordinal)
                       : tgen_dtype_decode(type, (uint64_t)ordinal);
}

/* The ordinal of the least value >= x, or one beyond the last. */
static tgen_int first_at_least(const tgen_dtype *type, double x) {
    tgen_int last = tgen_dtype_max_code(type);
    tgen_int low = type->codes == TGEN_CODES_POWER ? 0 : -last, high = last + 1;
    while (low < high) {
        tgen_int middle = low + (high - low) / 2;
        if (value_at(type, middle) >= x)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool tgen_values_within(const tgen_dtype *type, double min, double max, double *low, double *high) {
    tgen_int first = first_at_least(type, min), end = first_at_least(type, max);
    if (first >= end)
        return false;
    *low = value_at(type, first);
    *high = value_at(type, end - 1);
    return true;
}

tgen_integers tgen_integers_of(const tgen_dtype *type) {
    tgen_int one = 1;
    switch (type->kind) {
    case TGEN_KIND_BOOL: return (tgen_integers){0, 1};
    case TGEN_KIND_UNSIGNED: return (tgen_integers){0, (one << type->bits) - 1};
    case TGEN_KIND_SIGNED:
        return (tgen_integers){-(one << (type->bits - 1)), (one << (type->bits - 1)) - 1};
    case TGEN_KIND_FLOAT: break;
    default: return (tgen_integers){-(one << 24), one << 24}; /* a block is made from f32 values */
    }
    tgen_int most = (tgen_int)fmin(ldexp(2, type->mantissa_bits), tgen_largest_value(type));
    return (tgen_integers){type->codes == TGEN_CODES_POWER ? 1 : -most, most};
}
