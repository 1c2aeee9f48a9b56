/* The lengths that files draw: how a job describes them, and their values. */
#include "base/size.h"
#include "kernels/draw.h"
#include "kernels/elementary.h"
#include "kernels/stream.h"
#include "recipe/fileset_inner.h"

#include <math.h>
#include <stdio.h>

enum { MAX_CHOICES = 1024 };

/* `reach` is the default of `max`. */
static void read_bounds(tgen_draw *draw, tgen_params *params, double reach) {
    uint64_t multiple = (uint64_t)tgen_param_int(params, "multiple", 1, 1, TGEN_MAX_LENGTH);
    uint64_t min = (uint64_t)tgen_param_int(params, "min", multiple, 1, TGEN_MAX_LENGTH);
    draw->multiple = multiple;
    draw->min = tgen_ceil_div(min, multiple) * multiple;
    uint64_t max = (uint64_t)fmin(fmax(reach, (double)draw->min), (double)TGEN_MAX_LENGTH);
    max = (uint64_t)tgen_param_int(params, "max", max, 1, TGEN_MAX_LENGTH);
    draw->max = max / multiple * multiple;
    if (draw->max < draw->min)
        tgen_params_refuse(params, "max", "leaves no length from min on");
}

static void read_normal(tgen_draw *draw, tgen_params *params) {
    tgen_param_require(params, "mean");
    draw->centre = tgen_param_real(params, "mean", 0);
    draw->spread = tgen_param_real(params, "std", 0);
    if (draw->spread < 0)
        tgen_params_refuse(params, "std", "may not be negative");
    read_bounds(draw, params, draw->centre + 10 * draw->spread);
}

static void read_lognormal(tgen_draw *draw, tgen_params *params) {
    if (!tgen_param_given(params, "median"))
        tgen_params_refuse(params, NULL, "needs median, a length, and sigma, its logarithm's std");
    draw->centre = tgen_param_real(params, "median", 1);
    draw->spread = tgen_param_real(params, "sigma", 1);
    if (draw->centre <= 0)
        tgen_params_refuse(params, "median", "must be positive");
    if (draw->spread < 0)
        tgen_params_refuse(params, "sigma", "may not be negative");
    read_bounds(draw, params, draw->centre * tgen_exp_f64(6 * draw->spread));
}

static void read_uniform(tgen_draw *draw, tgen_params *params) {
    tgen_param_require(params, "max");
    read_bounds(draw, params, 0);
}

static void read_weights(tgen_draw *draw, tgen_params *params) {
    size_t count;
    draw->weights = tgen_param_list(params, "weights", &count);
    if (count != draw->choices)
        tgen_params_refuse(params, "weights", "needs one for each of the %zu values, not %zu",
                           draw->choices, count);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(draw->weights[i].real >= 0))
            tgen_params_refuse(params, "weights", "may not be negative");
        draw->weights[i].real = sum += draw->weights[i].real;
    }
    if (!isnormal(sum))
        tgen_params_refuse(params, "weights", "need a sum that is finite and above 0");
}

static void read_list(tgen_draw *draw, tgen_params *params) {
    draw->values = tgen_param_list(params, "values", &draw->choices);
    if (draw->choices > MAX_CHOICES)
        tgen_params_refuse(params, "values", "there may be at most %d", MAX_CHOICES);
    draw->min = TGEN_MAX_LENGTH;
    for (size_t i = 0; i < draw->choices; i++) {
        tgen_int length;
        if (!tgen_number_whole(draw->values[i], &length) || length < 1 ||
            length > TGEN_MAX_LENGTH) {
            tgen_params_refuse(params, "values", "%g is no whole number from 1 to 2^53",
                               draw->values[i].real);
            return;
        }
        draw->min = tgen_min(draw->min, (uint64_t)length);
        draw->max = tgen_max(draw->max, (uint64_t)length);
        draw->multiple = tgen_gcd(draw->multiple, (uint64_t)length);
    }
    if (tgen_param_given(params, "weights"))
        read_weights(draw, params);
}

static void read_draw(tgen_draw *draw, tgen_params *draws, const char *name) {
    static const struct {
        const char *name;
        void (*read)(tgen_draw *draw, tgen_params *params);
    } kinds[] = {[TGEN_DRAW_NORMAL] = {"normal", read_normal},
                 [TGEN_DRAW_LOGNORMAL] = {"lognormal", read_lognormal},
                 [TGEN_DRAW_UNIFORM] = {"uniform", read_uniform},
                 [TGEN_DRAW_LIST] = {"list", read_list}};
    tgen_params params;
    tgen_params_open_choice(&params, draws, name, kinds[0].name);
    draw->name = tgen_param_recorded_key(draws, name);
    draw->kind = tgen_params_pick(&params, kinds, TGEN_COUNT_OF(kinds), sizeof *kinds);
    kinds[draw->kind].read(draw, &params);
    tgen_params_close(&params);
}

void tgen_fileset_read_draws(tgen_fileset *files, tgen_params *params) {
    tgen_params draws;
    tgen_params_open_choice(&draws, params, "draw", NULL);
    const char *name;
    const json_t *value;
    json_object_foreach (draws.given, name, value) {
        if (!tgen_expression_is_name(name))
            tgen_params_refuse(&draws, NULL, "'%.80s' is no name; use letters, digits and '_'",
                               name);
        if (json_object_get(params->variables, name))
            tgen_params_refuse(&draws, name, "is the name of a param too");
        if (files->draw_count == TGEN_MAX_DRAWS)
            tgen_params_refuse(&draws, NULL, "there may be at most %d", TGEN_MAX_DRAWS);
        if (draws.status != TGEN_OK)
            break;
        read_draw(&files->draws[files->draw_count++], &draws, name);
    }
    tgen_params_close(&draws);
}

static uint64_t length_of_normal(const tgen_draw *draw, double normal) {
    double value = draw->kind == TGEN_DRAW_NORMAL
                       ? draw->centre + draw->spread * normal
                       : draw->centre * tgen_exp_f64(draw->spread * normal);
    uint64_t length = value > (double)draw->max   ? draw->max
                      : value > (double)draw->min ? (uint64_t)value
                                                  : draw->min;
    return draw->multiple == 1 ? length : length - length % draw->multiple;
}

static uint64_t length_of_bits(const tgen_draw *draw, uint64_t bits) {
    uint64_t choices = draw->values ? draw->choices : (draw->max - draw->min) / draw->multiple + 1;
    uint64_t choice = (uint64_t)((tgen_int)(bits >> 1) * choices >> 63);
    if (draw->weights) {
        double point = (double)(bits >> 11) * 0x1p-53 * draw->weights[choices - 1].real;
        for (choice = 0; choice + 1 < choices && point >= draw->weights[choice].real;)
            choice++;
    }
    return draw->values ? (uint64_t)draw->values[choice].real : draw->min + choice * draw->multiple;
}

static void draw_lengths(const tgen_fileset *files, const tgen_draw *draw, uint64_t first,
                         size_t count, uint64_t *lengths) {
    char name[TGEN_MAX_NAME];
    snprintf(name, sizeof name, "#%s", draw->name);
    if (draw->kind == TGEN_DRAW_NORMAL || draw->kind == TGEN_DRAW_LOGNORMAL) {
        double normals[TGEN_DRAW_BATCH];
        tgen_draw_normals(files->seed, name, first, count, normals);
        for (size_t i = 0; i < count; i++)
            lengths[i] = length_of_normal(draw, normals[i]);
        return;
    }
    uint64_t key = tgen_stream_key(files->seed, name);
    for (size_t i = 0; i < count; i++) {
        tgen_quad words = tgen_philox(key, first + i, 0);
        lengths[i] = length_of_bits(draw, tgen_join(words.w[0], words.w[1]));
    }
}

void tgen_fileset_draw(const tgen_fileset *files, uint64_t first, size_t count,
                       uint64_t (*lengths)[TGEN_DRAW_BATCH]) {
    for (int d = 0; d < files->draw_count; d++) {
        const tgen_draw *draw = &files->draws[d];
        if (draw->min < draw->max && !draw->formula)
            draw_lengths(files, draw, first, count, lengths[d]);
        else
            for (size_t i = 0; i < count; i++)
                lengths[d][i] = draw->formula ? tgen_formula_value(draw->formula, lengths[0] + i,
                                                                   TGEN_DRAW_BATCH)
                                              : draw->min;
    }
}
