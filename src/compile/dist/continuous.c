#include "compile/dist/dist.h"
#include "kernels/steps/random.h"

#include <float.h>

#define NORMAL_REACH 8.6 /* in standard deviations; no draw goes further */

static tgen_form drawn_form(const tgen_builder *builder) {
    return tgen_draws_doubles(builder) ? TGEN_FORM_F64 : TGEN_FORM_F32;
}

static void require_finite(const tgen_builder *builder, tgen_params *dist, const char *what,
                           double value) {
    if (fabs(value) > (tgen_draws_doubles(builder) ? DBL_MAX : FLT_MAX))
        tgen_params_refuse(dist, NULL, "%s is too large for %s, in which values are drawn", what,
                           tgen_draws_doubles(builder) ? "f64" : "f32");
}

/* Appends the step of whichever precision is drawn. */
static void add_affine(tgen_builder *builder, tgen_op single, tgen_op twice, tgen_affine_f64 map) {
    if (tgen_draws_doubles(builder))
        tgen_add_step(builder, twice)->f64 = map;
    else
        tgen_add_step(builder, single)->f32 =
            (tgen_affine_f32){(float)map.scale, (float)map.shift, (float)map.low, (float)map.high};
}

static void require_order(tgen_params *dist, double min, double max) {
    if (!(min < max))
        tgen_params_refuse(dist, NULL, "min (%g) must be less than max (%g)", min, max);
}

void tgen_read_bounds(const tgen_builder *builder, tgen_params *dist, double *min, double *max) {
    *min = tgen_param_real(dist, "min", 0);
    *max = tgen_param_real(dist, "max", 1);
    require_order(dist, *min, *max);
    require_finite(builder, dist, "min", *min);
    require_finite(builder, dist, "max", *max);
    require_finite(builder, dist, "max - min", *max - *min);
}

/* Clamping to values of the type itself is what keeps the rounded result within [min, max). */
void tgen_dist_uniform(tgen_builder *builder, tgen_params *dist) {
    const tgen_dtype *type = builder->target.type;
    if (tgen_dtype_is_integer(type)) {
        tgen_dist_int(builder, dist);
        return;
    }
    double min, max;
    tgen_read_bounds(builder, dist, &min, &max);
    tgen_affine_f64 map = {.scale = max - min, .shift = min};
    if (!tgen_values_within(type->block ? tgen_dtype_find("f32") : type, min, max, &map.low,
                            &map.high))
        tgen_params_refuse(dist, NULL, "%s has no value in [%g, %g)", type->name, min, max);
    add_affine(builder, TGEN_OP_uniform_f32, TGEN_OP_uniform_f64, map);
    tgen_yield(builder, drawn_form(builder), map.low, map.high);
}

void tgen_read_normal(const tgen_builder *builder, tgen_params *dist, double *mean, double *std) {
    *mean = tgen_param_real(dist, "mean", 0);
    *std = tgen_param_real(dist, "std", 1);
    if (*std < 0)
        tgen_params_refuse(dist, "std", "must not be negative");
    require_finite(builder, dist, "mean", *mean);
    require_finite(builder, dist, "std", *std * TGEN_SQRT_2);
}

void tgen_dist_normal(tgen_builder *builder, tgen_params *dist) {
    double mean, std;
    tgen_read_normal(builder, dist, &mean, &std);
    add_affine(builder, TGEN_OP_normal_f32, TGEN_OP_normal_f64,
               (tgen_affine_f64){.scale = std * TGEN_SQRT_2, .shift = mean});
    tgen_yield(builder, drawn_form(builder), mean - NORMAL_REACH * std, mean + NORMAL_REACH * std);
}

void tgen_add_exp(tgen_builder *builder) {
    tgen_add_step(builder, builder->form == TGEN_FORM_F32 ? TGEN_OP_exp_f32 : TGEN_OP_exp_f64);
    tgen_yield(builder, builder->form, tgen_exp_f64(builder->low), tgen_exp_f64(builder->high));
}

void tgen_dist_lognormal(tgen_builder *builder, tgen_params *dist) {
    tgen_dist_normal(builder, dist);
    tgen_add_exp(builder);
}

void tgen_dist_exponential(tgen_builder *builder, tgen_params *dist) {
    double rate = tgen_param_real(dist, "rate", 1);
    if (!(rate > 0))
        tgen_params_refuse(dist, "rate", "must be positive");
    require_finite(builder, dist, "1 / rate", 1 / rate);
    add_affine(builder, TGEN_OP_exponential_f32, TGEN_OP_exponential_f64,
               (tgen_affine_f64){.scale = 1 / rate});
    tgen_yield(builder, drawn_form(builder), 0x1p-54 / rate, 37 / rate);
}

/* Unlike other reals, a bound may be infinite. */
static double read_open_bound(tgen_params *dist, const char *key, double fallback) {
    return tgen_param_given(dist, key) ? tgen_param_number(dist, key, 0).real
                                       : tgen_param_real(dist, key, fallback);
}

/* Picks the proposal for bounds in standard deviations, of which `to` is positive. */
static tgen_step *add_proposal(tgen_builder *builder, double from, double to) {
    double rate = from < 0 ? 0 : (from + sqrt(from * from + 4)) / 2;
    bool wide = from < 0 ? to - from >= 2 : (to - from) * rate >= 1.25;
    tgen_step *step = tgen_add_step(builder, !wide      ? TGEN_OP_truncated_narrow
                                             : from < 0 ? TGEN_OP_truncated_centre
                                                        : TGEN_OP_truncated_tail);
    step->truncated.from = from;
    step->truncated.to = to;
    step->truncated.rate = rate;
    step->truncated.peak = fmax(from, 0);
    return step;
}

void tgen_dist_truncnormal(tgen_builder *builder, tgen_params *dist) {
    double mean, std;
    tgen_read_normal(builder, dist, &mean, &std);
    if (std == 0)
        tgen_params_refuse(dist, "std", "must be positive");
    bool bounded = tgen_param_given(dist, "min") || tgen_param_given(dist, "max");
    double min = read_open_bound(dist, "min", bounded ? -INFINITY : mean - 2 * std);
    double max = read_open_bound(dist, "max", bounded ? INFINITY : mean + 2 * std);
    require_order(dist, min, max);

    double from = (min - mean) / std, to = (max - mean) / std;
    if (from > 1e6 || to < -1e6)
        tgen_params_refuse(dist, NULL, "min and max must come within 1e6 deviations of the mean");
    const tgen_dtype *drawn = tgen_dtype_find(tgen_draws_doubles(builder) ? "f64" : "f32");
    tgen_affine_f64 map = {.scale = to > 0 ? std : -std, .shift = mean};
    if (!tgen_values_within(drawn, min, nextafter(max, INFINITY), &map.low, &map.high))
        tgen_params_refuse(dist, NULL, "%s has no value in [%g, %g]", drawn->name, min, max);
    (to > 0 ? add_proposal(builder, from, to) : add_proposal(builder, -to, -from))->truncated.map =
        map;
    tgen_yield(builder, TGEN_FORM_F64, map.low, map.high);
    builder->twin = true;
    if (!tgen_draws_doubles(builder))
        tgen_convert_to_f32(builder);
}
