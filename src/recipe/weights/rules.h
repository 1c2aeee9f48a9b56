/* The rules behind `dist: weights`. A job keeps its bytes, so what they give may never change. */
#ifndef TGEN_RECIPE_WEIGHTS_RULES_H
#define TGEN_RECIPE_WEIGHTS_RULES_H

#include "recipe/job.h"
#include "recipe/names.h"

typedef struct {
    const tgen_job *job;
    tgen_name name;
    int ndim; /* a scalar has one axis of 1 */
    uint64_t dims[TGEN_MAX_AXES];
    const tgen_dtype *dtype;
} tgen_weight;

typedef struct {
    const char *rule; /* what the user is told: "norms: 1"; NULL where this rule does not apply */
    json_t *dist;     /* owned; NULL when memory ran out */
} tgen_ruling;

/* With no `rule`, the ruling is a fallback's. */
tgen_ruling tgen_weight_rule(const tgen_weight *weight);

/* The same for the parts of a quantised weight alone. */
tgen_ruling tgen_quantised_rule(const tgen_weight *weight);

/* The deviation of a matrix of this name whose outputs each sum `inputs` products. */
double tgen_weight_deviation(const char *name, double inputs);

/* Finds the tensor whose name is that of `weight`, with its end `from` replaced by `to`. */
bool tgen_weight_sibling(const tgen_weight *weight, const char *from, const char *to,
                         tgen_weight *sibling);

bool tgen_weight_ends(const tgen_weight *weight, const char *end);

static inline json_t *tgen_weights_const(double value) {
    return json_pack("{sssf}", "name", "const", "value", value);
}

static inline json_t *tgen_weights_integer(json_int_t value) {
    return json_pack("{sssI}", "name", "const", "value", value);
}

static inline json_t *tgen_weights_normal(double std) {
    return json_pack("{sssf}", "name", "normal", "std", std);
}

static inline json_t *tgen_weights_uniform(double min, double max) {
    return json_pack("{sssfsf}", "name", "uniform", "min", min, "max", max);
}

#endif
