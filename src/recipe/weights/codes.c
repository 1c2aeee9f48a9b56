/* The rules for quantised weights. Codes fill their type's range, as a quantiser's do, and scales
 * bring them to the deviation that the plain matrix would have. So each is made alone. */
#include "base/size.h"
#include "compile/target.h"
#include "recipe/weights/rules.h"

#include <math.h>

/* The ends of the names of codes, and of their scales. */
static const char *const spellings[][2] = {{"", "_scale_inv"},    {"", "_scale"},
                                           {"_packed", "_scale"}, {"blocks", "scales"},
                                           {"qweight", "scales"}, {".weight", ".scale"}};

/* Deviations that the largest code stands for: about the largest of a block of 128 x 128. */
#define REACH 3.5
#define FP4_RMS 2.926     /* of all its codes */
#define NV_SCALE_RMS 342. /* of block scales in [224, 448) */

typedef struct {
    tgen_weight codes, scales;
    int packed_bits;     /* of each code, where an item holds several; else 0 */
    bool fp4, by_column; /* by_column: AWQ packs outputs, where GPTQ packs inputs */
    double inputs, rms;
} quantised;

static double last_of(const tgen_weight *w) { return (double)w->dims[w->ndim - 1]; }

static bool holds_codes(const tgen_weight *w) {
    return w->ndim > 1 && w->dtype->kind != TGEN_KIND_BLOCK &&
           (tgen_dtype_is_integer(w->dtype) || w->dtype->bits <= 8);
}

static void measure_words(quantised *q) {
    const tgen_weight *codes = &q->codes;
    tgen_weight zeros;
    double outputs = last_of(&q->scales), bits = 4;
    if (tgen_weight_ends(codes, "qweight")) {
        q->by_column = last_of(codes) < outputs;
        if (tgen_weight_sibling(codes, "qweight", "qzeros", &zeros))
            bits = fmin(fmax(rint(32 * last_of(&zeros) / outputs), 2), 8);
        q->inputs = (double)codes->dims[codes->ndim - 2] * (q->by_column ? 1 : 32 / bits);
    } else { /* Groups are seldom longer than 128, which 32 words hold in 8 bits. */
        bits = last_of(codes) / last_of(&q->scales) >= 32 ? 8 : 4;
        q->inputs = last_of(codes) * 32 / bits;
    }
    q->packed_bits = (int)bits;
    q->rms = (1 << q->packed_bits) / sqrt(12);
}

static void measure(quantised *q) {
    const tgen_weight *codes = &q->codes;
    const tgen_dtype *type = codes->dtype;
    bool integers = tgen_dtype_is_integer(type);
    q->inputs = last_of(codes);
    q->fp4 = integers ? type->bits == 8 && q->scales.dtype->bits == 8 : type->bits == 4;
    if (q->fp4) {
        q->packed_bits = 4;
        q->rms = FP4_RMS;
        q->inputs *= integers ? 2 : 1;
        q->inputs *= tgen_weight_ends(codes, "blocks") ? (double)codes->dims[codes->ndim - 2] : 1;
    } else if (type->bits == 32 || type->kind == TGEN_KIND_UNSIGNED) {
        measure_words(q);
    } else {
        q->rms =
            (integers ? (double)tgen_integers_of(type).most : tgen_largest_value(type)) / REACH;
    }
}

static bool find_scales(quantised *q) {
    for (size_t k = 0; k < TGEN_COUNT_OF(spellings) && holds_codes(&q->codes); k++)
        if (tgen_weight_sibling(&q->codes, spellings[k][0], spellings[k][1], &q->scales)) {
            measure(q);
            return true;
        }
    return false;
}

/* Finds the codes from a part whose name ends in `end`, where theirs ends in `to`. */
static bool find_codes(quantised *q, const tgen_weight *part, const char *end, const char *to) {
    return tgen_weight_sibling(part, end, to, &q->codes) && find_scales(q);
}

static double scale_of(const quantised *q) {
    return tgen_weight_deviation(q->codes.name.text, q->inputs) / q->rms;
}

static tgen_ruling scales_rule(const quantised *q, const tgen_weight *scales) {
    static const char rule[] = "scales: random, so that codes times scales are such a matrix";
    double scale = scale_of(q);
    tgen_weight outer;
    if (tgen_weight_sibling(scales, "_scale", "_scale_2", &outer) ||
        tgen_weight_sibling(scales, "_scale", "_global_scale", &outer))
        return (tgen_ruling){rule, tgen_weights_uniform(224, 448)};
    int power = ilogb(scale * 0.9); /* this and the next have an RMS within sqrt 2 of `scale` */
    if (tgen_dtype_is_integer(scales->dtype))
        return (tgen_ruling){
            rule, json_pack("{sssisi}", "name", "int", "min", power + 127, "max", power + 129)};
    if (scales->dtype->codes == TGEN_CODES_POWER)
        return (tgen_ruling){rule, tgen_weights_uniform(ldexp(1, power), ldexp(2.001, power))};
    double low, high;
    if (scales->dtype->kind == TGEN_KIND_FLOAT &&
        !tgen_values_within(scales->dtype, 0.75 * scale, 1.25 * scale, &low, &high))
        return (tgen_ruling){rule,
                             tgen_weights_const(fmax(scale, tgen_dtype_decode(scales->dtype, 1)))};
    return (tgen_ruling){rule, tgen_weights_uniform(0.75 * scale, 1.25 * scale)};
}

/* Every code's middle, which GPTQ stores less 1. */
static json_t *zero_points(const quantised *q, const tgen_weight *zeros, int less) {
    uint32_t word = 0;
    for (int shift = 0; zeros->dtype->bits == 32 && q->packed_bits && shift < 32;
         shift += q->packed_bits)
        word |= (uint32_t)((1 << (q->packed_bits - 1)) - less) << shift;
    return tgen_weights_integer(zeros->dtype->kind == TGEN_KIND_SIGNED ? (json_int_t)(int32_t)word
                                                                       : (json_int_t)word);
}

/* A ramp that rounds to each input's group. */
static json_t *groups_of_inputs(const quantised *q, const tgen_weight *index) {
    double step = fmin((double)q->scales.dims[0] / last_of(index), 1);
    return json_pack("{sssfsf}", "name", "index", "start", (step - 1) / 2, "step", step);
}

static tgen_ruling companion_rule(const tgen_weight *w) {
    static const char outer[] = "tensors' scales: the rest of the blocks' scales";
    static const char zeros[] = "zero points: the middle code";
    quantised q = {0};
    if (find_codes(&q, w, "_scale_2", ""))
        return (tgen_ruling){outer, tgen_weights_const(scale_of(&q) / NV_SCALE_RMS)};
    if (find_codes(&q, w, "_global_scale", "_packed"))
        return (tgen_ruling){outer, tgen_weights_const(NV_SCALE_RMS / scale_of(&q))};
    if (find_codes(&q, w, "qzeros", "qweight"))
        return (tgen_ruling){zeros, zero_points(&q, w, !q.by_column)};
    if (find_codes(&q, w, "_zero_point", "") || find_codes(&q, w, "_zero_point", "_packed"))
        return (tgen_ruling){zeros, zero_points(&q, w, 0)};
    if (find_codes(&q, w, "g_idx", "qweight"))
        return (tgen_ruling){"group indexes: in order", groups_of_inputs(&q, w)};
    if (find_codes(&q, w, "_shape", "_packed"))
        return (tgen_ruling){"shapes of packed weights",
                             json_pack("{sss[II]}", "name", "values", "list",
                                       (json_int_t)q.codes.dims[0], (json_int_t)q.inputs)};
    return (tgen_ruling){NULL, NULL};
}

tgen_ruling tgen_quantised_rule(const tgen_weight *weight) {
    quantised q = {0};
    for (size_t k = 0; k < TGEN_COUNT_OF(spellings); k++)
        if (find_codes(&q, weight, spellings[k][1], spellings[k][0]))
            return scales_rule(&q, weight);
    q.codes = *weight;
    if (!find_scales(&q))
        return companion_rule(weight);
    if (q.packed_bits)
        return (tgen_ruling){"packed codes: all equally likely", json_string("bits")};
    return (tgen_ruling){"codes: normal, with the largest at 3.5 deviations",
                         tgen_weights_normal(q.rms)};
}
