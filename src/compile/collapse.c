/* Finds random tensors whose type leaves next to nothing of their randomness, from a sample. */
#include "base/size.h"
#include "compile/builder.h"
#include "kernels/cpu/cpu.h"
#include "kernels/replay/setup.h"

#include <stdlib.h>

enum { VALUES = TGEN_CHUNK, GRANULES = 4 * TGEN_CHUNK / TGEN_NV_BLOCK, FEWEST_ELEMENTS = 64 };

/* Whether the tensor's values are meant to be many different ones. */
static bool is_continuous(const tgen_tensor *tensor) {
    static const char *const names[] = {"normal", "lognormal", "truncnormal", "exponential"};
    while (tensor->from)
        tensor = tensor->from;
    const json_t *dist = json_object_get(tensor->resolved, "dist");
    const json_t *std = json_object_get(dist, "std");
    const char *name = json_string_value(json_object_get(dist, "name"));
    if (!name || (std && json_number_value(std) == 0) || json_object_get(dist, "integer") ||
        json_number_value(json_object_get(dist, "zeros")) > 0.75)
        return false;
    for (size_t i = 0; i < TGEN_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return strcmp(name, "uniform") == 0 && json_is_real(json_object_get(dist, "max"));
}

static bool sample(tgen_builder *builder, tgen_goal goal, void *out, size_t size) {
    tgen_program program = {0};
    tgen_span span = tgen_span_of_bytes(0, size);
    builder->program = &program;
    tgen_cpu *cpu = tgen_cpu_create(1);
    bool made = cpu && tgen_build_again(builder, goal, NULL) == TGEN_OK &&
                tgen_engine_prepare(&program.engine) &&
                tgen_cpu_fill(cpu, &program, &span, out, NULL, NULL) == TGEN_OK;
    tgen_cpu_free(cpu);
    tgen_program_free_tables(&program);
    builder->program = NULL;
    return made;
}

/* The magnitude that most of the values have, if any does, and its share in percent. */
static double commonest(const double *values, size_t count, size_t *percent) {
    double leader = 0;
    size_t lead = 0, votes = 0;
    for (size_t i = 0; i < count; i++) {
        leader = lead ? leader : fabs(values[i]);
        lead += fabs(values[i]) == leader ? 1 : (size_t)-1;
    }
    for (size_t i = 0; i < count; i++)
        votes += fabs(values[i]) == leader;
    *percent = 100 * votes / count;
    return leader;
}

static bool scales_collapse(const tgen_tensor *tensor, tgen_error *notice) {
    tgen_builder builder = {.tensor = tensor};
    float largest[GRANULES];
    double scales[GRANULES];
    if (!sample(&builder, TGEN_GOAL_LARGEST, largest, sizeof largest))
        return false;
    tgen_scale_rule rule = builder.target.type->scale_rule;
    size_t each = rule == TGEN_SCALE_MX ? 2 : 1, percent;
    for (size_t i = 0; i < GRANULES / each; i++)
        scales[i] = tgen_scale_by_rule(&builder.target, rule,
                                       fmaxf(largest[i * each], largest[i * each + each - 1]));
    double scale = commonest(scales, GRANULES / each, &percent);
    if (rule == TGEN_SCALE_NV && percent >= 75 && (scale == 0x1p-6 || scale == 448))
        tgen_error_set(notice,
                       "%zu%% of its scales are clamped to the %s; give --tensor-scale auto, or %s "
                       "values",
                       percent, scale < 1 ? "least, 2^-6" : "largest, 448",
                       scale < 1 ? "larger" : "smaller");
    else if (percent == 100)
        tgen_error_set(notice,
                       "its scales are all %g, so a wrong scale index would not show; add spread=4 "
                       "to its dist",
                       scale);
    return *notice->message;
}

static bool values_collapse(const tgen_tensor *tensor, tgen_error *notice) {
    const tgen_dtype *type = tensor->dtype;
    double values[VALUES];
    size_t percent;
    if (!sample(&(tgen_builder){.tensor = tensor}, TGEN_GOAL_VALUES, values, sizeof values))
        return false;
    double value = commonest(values, VALUES, &percent);
    if (percent < 90)
        return false;
    bool integer = tgen_dtype_is_integer(type);
    double most = integer ? (double)tgen_integers_of(type).most : tgen_largest_value(type);
    tgen_error_set(
        notice,
        "%zu%% of its values have the magnitude %g in %s, which holds %g to %g; make them "
        "%s, take a wider dtype, or scale them with `quantize` or a block format",
        percent, value, type->name,
        integer ? 1 : tgen_dtype_decode(type, type->codes != TGEN_CODES_POWER), most,
        value == 0     ? "larger"
        : value < most ? "vary more"
                       : "smaller");
    return true;
}

bool tgen_tensor_collapses(const tgen_tensor *tensor, tgen_error *notice) {
    const tgen_dtype *type = tensor->dtype;
    const tgen_array *codes = tensor->arrays;
    *notice->message = '\0';
    if (tensor->scale_pending || tensor->table || type->bits > 16 || type->kind == TGEN_KIND_BOOL ||
        codes->bytes / codes->item_bytes < FEWEST_ELEMENTS || !is_continuous(tensor))
        return false;
    if (tensor->quantizer)
        return tensor->quantizer->one_pass && scales_collapse(tensor, notice);
    return (type->block ? scales_collapse : values_collapse)(tensor, notice);
}
