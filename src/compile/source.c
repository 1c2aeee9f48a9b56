/* The first stage: an engine and a distribution. */
#include "base/size.h"
#include "compile/dist/dist.h"
#include "compile/replay/replay.h"

typedef struct {
    const char *name;
    tgen_dist_builder *build;
    bool takes_modifiers;
} distribution;

#define ROW(builder, name, takes_modifiers, ...) {name, tgen_dist_##builder, takes_modifiers},
static const distribution distributions[] = {TGEN_DISTRIBUTIONS(ROW)};

static const distribution *pick_distribution(tgen_params *dist) {
    return &distributions[tgen_params_pick(dist, distributions, TGEN_COUNT_OF(distributions),
                                           sizeof *distributions)];
}

static void add_native(tgen_builder *builder, tgen_params *engine, tgen_params *dist) {
    const distribution *picked = pick_distribution(dist);
    tgen_int version = tgen_param_int(engine, "version", TGEN_STREAM_VERSION, 1, INT32_MAX);
    if (version > TGEN_NEWEST_STREAM)
        tgen_params_refuse(engine, "version", "this release knows the stream up to version %d",
                           TGEN_NEWEST_STREAM);
    builder->program->engine.version = (uint32_t)version;
    picked->build(builder, dist);
    if (picked->takes_modifiers && builder->params->status == TGEN_OK)
        tgen_add_modifiers(builder, dist);
}

static const struct {
    const char *name;
    void (*add)(tgen_builder *builder, tgen_params *engine, tgen_params *dist);
} engines[] = {
    {"xorshift", add_native},       {"ck", tgen_replay_ck},        {"philox", tgen_replay_philox},
    {"xorwow", tgen_replay_xorwow}, {"mrg32k3a", tgen_replay_mrg},
};

void tgen_add_source(tgen_builder *builder) {
    tgen_params engine, dist;
    tgen_params_open_choice(&dist, builder->params, "dist",
                            tgen_dtype_is_integer(builder->target.type) ? "bits" : "uniform");
    tgen_params_open_choice(&engine, builder->params, "engine", engines[0].name);
    pick_distribution(&dist);
    size_t row = tgen_params_pick(&engine, engines, TGEN_COUNT_OF(engines), sizeof *engines);
    if (builder->params->status == TGEN_OK)
        engines[row].add(builder, &engine, &dist);
    tgen_params_close(&engine);
    tgen_params_close(&dist);
}
