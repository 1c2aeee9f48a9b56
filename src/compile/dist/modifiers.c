/* Keys that change a distribution's values. Each has a stream of its own, and one that is not given
 * is not recorded. They apply in an order that lets every later one keep its promise. */
#include "base/size.h"
#include "compile/dist/dist.h"

#include <float.h>
#include <stdio.h>

static tgen_step *add_sized(tgen_builder *builder, tgen_op single, tgen_op twice,
                            tgen_stream stream) {
    tgen_step *step = tgen_add_step(builder, builder->form == TGEN_FORM_F32 ? single : twice);
    step->stream = stream;
    return step;
}

static void convert_to_real(tgen_builder *builder) {
    if (builder->form == TGEN_FORM_I64)
        tgen_convert_to_f64(builder);
}

static void include_value(tgen_builder *builder, double x) {
    tgen_yield(builder, builder->form, fmin(builder->low, x), fmax(builder->high, x));
    builder->nan |= isnan(x) != 0;
}

/* Replaces a share of the elements, each by one of `values` at random. */
static void add_replacement(tgen_builder *builder, tgen_stream stream, uint64_t below,
                            const double *values, uint32_t count) {
    tgen_step *step = add_sized(builder, TGEN_OP_replace_32, TGEN_OP_replace_64, stream);
    step->share.below = below;
    step->share.choices = count;
    void *table = tgen_add_table(builder, step, count * sizeof *values);
    for (uint32_t i = 0; table && i < count; i++) {
        if (builder->form == TGEN_FORM_F32)
            ((float *)table)[i] = tgen_canonical_f32((float)values[i]);
        else
            ((double *)table)[i] = tgen_canonical_f64(values[i]);
        include_value(builder, values[i]);
    }
}

static void add_spread(tgen_builder *builder, tgen_params *dist) {
    const tgen_tensor *tensor = builder->tensor;
    uint64_t block[2] = {builder->block[0], builder->block[1]};
    convert_to_real(builder);
    tgen_step *step =
        add_sized(builder, TGEN_OP_spread_f32, TGEN_OP_spread_f64, TGEN_STREAM_VALUES);
    step->spread.octaves = (uint32_t)tgen_param_int(dist, "spread", 0, 0, 60);
    tgen_read_block(dist, "spread_block", block);
    step->spread.height = tensor->ndim > 1 ? tgen_max(tensor->dims[tensor->ndim - 2], 1) : 1;
    step->spread.width = tgen_max(tensor->dims[tensor->ndim - 1], 1);
    step->spread.per_row = block[0] ? 1 / (double)block[0] : 0;
    step->spread.per_column = block[1] ? 1 / (double)block[1] : 0;
    if ((step->spread.height | step->spread.width) >> 50)
        tgen_params_refuse(dist, "spread", "needs the last two axes shorter than 2^50");
    double factor = ldexp(1, (int)step->spread.octaves), low = builder->low, high = builder->high;
    tgen_yield(builder, builder->form, fmin(low * factor, low / factor),
               fmax(high * factor, high / factor));
}

static void add_outliers(tgen_builder *builder, tgen_params *dist) {
    convert_to_real(builder);
    tgen_step *step =
        add_sized(builder, TGEN_OP_outliers_f32, TGEN_OP_outliers_f64, TGEN_STREAM_OUTLIERS);
    step->share.below = tgen_read_share(dist, "outliers", 0);
    double factor = step->share.factor = tgen_param_real(dist, "outlier_scale", 100);
    if (fabs(factor) < FLT_MIN || fabs(factor) > FLT_MAX)
        tgen_params_refuse(dist, "outlier_scale", "must be a normal f32 number, not %g", factor);
    double low = builder->low, high = builder->high;
    include_value(builder, low * factor);
    include_value(builder, high * factor);
}

static void add_whole(tgen_builder *builder) {
    if (builder->form == TGEN_FORM_I64)
        return;
    add_sized(builder, TGEN_OP_whole_f32, TGEN_OP_whole_f64, TGEN_STREAM_VALUES);
    tgen_yield(builder, builder->form, rint(builder->low), rint(builder->high));
}

enum { SPECIAL_NAN, SPECIAL_INF, SPECIAL_SUBNORMAL, SPECIAL_NEGZERO, SPECIAL_KINDS };
static const char *const special_names[] = {"nan", "inf", "subnormal", "negzero"};

/* Whether that kind of value survives being stored. */
static bool keeps_special(const tgen_target *target, int kind) {
    tgen_codes codes = target->element->codes;
    if (target->element->kind != TGEN_KIND_FLOAT)
        return false;
    switch (kind) {
    case SPECIAL_NAN: return !target->type->block && codes != TGEN_CODES_FINITE;
    case SPECIAL_INF: return codes == TGEN_CODES_IEEE && !target->saturate;
    case SPECIAL_SUBNORMAL: return !target->type->block && codes != TGEN_CODES_POWER;
    default: return codes != TGEN_CODES_FNUZ && codes != TGEN_CODES_POWER;
    }
}

/* Reads "nan+inf" into a bit for each kind. */
static unsigned parse_kinds(tgen_params *dist, const char *text) {
    char copy[128];
    snprintf(copy, sizeof copy, "%s", text);
    unsigned kinds = 0;
    for (char *rest = copy; rest;) {
        const char *word = tgen_text_trim(strsep(&rest, "+"));
        int kind = 0;
        while (kind < SPECIAL_KINDS && !tgen_text_same(word, special_names[kind]))
            kind++;
        if (kind == SPECIAL_KINDS)
            tgen_params_refuse(dist, "special", "'%s' is not nan, inf, subnormal or negzero", word);
        kinds |= 1U << kind;
    }
    return kinds;
}

static void add_specials(tgen_builder *builder, tgen_params *dist) {
    const tgen_target *target = &builder->target;
    uint64_t below = tgen_read_share(dist, "specials", 0);
    const char *text = tgen_param_text(dist, "special", NULL);
    unsigned asked = text ? parse_kinds(dist, text) : 0;
    uint64_t largest_subnormal = (UINT64_C(1) << target->element->mantissa_bits) - 1;
    const double pairs[SPECIAL_KINDS][2] = {
        {NAN, NAN},
        {INFINITY, -INFINITY},
        {tgen_dtype_decode(target->element, 1),
         -tgen_dtype_decode(target->element, largest_subnormal)},
        {-0.0, -0.0}};
    double values[2 * SPECIAL_KINDS];
    uint32_t count = 0;
    for (int kind = 0; kind < SPECIAL_KINDS; kind++) {
        if (!(text ? asked >> kind & 1 : keeps_special(target, kind)))
            continue;
        if (!keeps_special(target, kind))
            tgen_params_refuse(dist, "special", "%s%s cannot store %s", target->type->name,
                               kind == SPECIAL_INF && target->saturate ? ", saturating," : "",
                               special_names[kind]);
        values[count++] = pairs[kind][0];
        values[count++] = pairs[kind][1];
    }
    if (count == 0) {
        tgen_params_refuse(dist, "specials", "%s has no special values", target->type->name);
        return;
    }
    convert_to_real(builder);
    add_replacement(builder, TGEN_STREAM_SPECIALS, below, values, count);
}

static void add_sparsity(tgen_builder *builder, tgen_params *dist) {
    static const char *const patterns[] = {"2:4", NULL};
    tgen_param_word(dist, "sparse", patterns, 0);
    if (builder->tensor->dims[builder->tensor->ndim - 1] % 4 != 0)
        tgen_params_refuse(dist, "sparse", "needs a last axis that is a multiple of 4");
    add_sized(builder, TGEN_OP_sparse_32, TGEN_OP_sparse_64, TGEN_STREAM_SPARSE);
    include_value(builder, 0);
}

void tgen_add_modifiers(tgen_builder *builder, tgen_params *dist) {
    static const double zero = 0;
    if (tgen_param_given(dist, "spread"))
        add_spread(builder, dist);
    else if (tgen_param_given(dist, "spread_block"))
        tgen_params_refuse(dist, "spread_block", "needs `spread`, in powers of two");
    if (tgen_param_given(dist, "outliers"))
        add_outliers(builder, dist);
    else if (tgen_param_given(dist, "outlier_scale"))
        tgen_params_refuse(dist, "outlier_scale", "needs `outliers`, their share");
    if (tgen_param_given(dist, "integer") && tgen_param_bool(dist, "integer", false))
        add_whole(builder);
    if (tgen_param_given(dist, "specials"))
        add_specials(builder, dist);
    else if (tgen_param_given(dist, "special"))
        tgen_params_refuse(dist, "special", "needs `specials`, their share");
    if (tgen_param_given(dist, "zeros"))
        add_replacement(builder, TGEN_STREAM_ZEROS, tgen_read_share(dist, "zeros", 0), &zero, 1);
    if (tgen_param_given(dist, "sparse"))
        add_sparsity(builder, dist);
}
