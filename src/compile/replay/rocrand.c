/* rocRAND's three engines, and Philox in the order of cuRAND's host API. */
#include "compile/dist/dist.h"
#include "compile/replay/replay.h"

enum { API_HOST, API_DEVICE, API_CURAND };
enum { HOST_ENGINES = 131072 }; /* that one rocrand_generate call deals its output to */

/* An engine's steps, for f32 and for f64. */
typedef struct {
    tgen_op bits, uniform[2], normal[2];
} distributions;

static const distributions of_words = {TGEN_OP_words,
                                       {TGEN_OP_roc_uniform_f32, TGEN_OP_roc_uniform_f64},
                                       {TGEN_OP_roc_normal_f32, TGEN_OP_roc_normal_f64}};
static const distributions of_curand = {TGEN_OP_words,
                                        {TGEN_OP_roc_uniform_f32, TGEN_OP_curand_uniform_f64},
                                        {TGEN_OP_roc_normal_f32, TGEN_OP_roc_normal_f64}};
static const distributions of_mrg = {TGEN_OP_mrg_bits,
                                     {TGEN_OP_mrg_uniform_f32, TGEN_OP_mrg_uniform_f64},
                                     {TGEN_OP_mrg_normal_f32, TGEN_OP_mrg_normal_f64}};

/* Appends the distribution's steps, and returns how many values its first makes at a time. */
static uint32_t add_reals(tgen_builder *builder, tgen_params *dist, const distributions *ops,
                          int api) {
    bool wide = builder->target.type->bits == 64, uniform = strcmp(dist->name, "uniform") == 0;
    tgen_step *step = tgen_add_step(builder, (uniform ? ops->uniform : ops->normal)[wide]);
    step->replay.bias = api == API_CURAND ? 0.5f : 1;
    step->replay.cut_second = api == API_DEVICE;
    tgen_form form = wide ? TGEN_FORM_F64 : TGEN_FORM_F32;
    if (uniform) {
        double min, max;
        tgen_read_bounds(builder, dist, &min, &max);
        if (min != 0 || max != 1)
            tgen_params_refuse(dist, NULL,
                               "upstream's uniform is always (0, 1]; leave out min and max");
        tgen_yield(builder, form, 0, 1);
        return 1;
    }
    tgen_read_normal(builder, dist, &step->replay.mean, &step->replay.deviation);
    double reach = 9 * step->replay.deviation;
    tgen_yield(builder, form, step->replay.mean - reach, step->replay.mean + reach);
    if (strcmp(dist->name, "lognormal") == 0)
        tgen_add_exp(builder);
    return 2;
}

static int read_engine(tgen_engine *source, tgen_params *engine) {
    static const char *const apis[] = {"host", "device", "curand", NULL};
    int api = tgen_param_word(engine, "api", apis, API_HOST);
    source->subsequence = (uint64_t)tgen_param_int(engine, "subsequence", 0, 0, UINT64_MAX);
    source->offset = (uint64_t)tgen_param_int(engine, "offset", 0, 0, UINT64_MAX);
    source->lanes = api == API_HOST ? HOST_ENGINES : 1;
    if (api != API_DEVICE && source->subsequence != 0)
        tgen_params_refuse(engine, "subsequence", "only api=device has subsequences");
    if (api == API_CURAND && source->kind != TGEN_ENGINE_PHILOX)
        tgen_params_refuse(engine, "api", "curand is replayed only for philox");
    else if (api == API_CURAND)
        source->kind = TGEN_ENGINE_CURAND;
    return api;
}

/* cuRAND's lanes make four values a turn. Its offset skips values in f32, but not in f64. */
static void order_as_curand(tgen_engine *source, tgen_params *engine, uint32_t values) {
    uint32_t words = source->group / values;
    if (source->offset % values != 0 || (source->offset != 0 && words > 1))
        tgen_params_refuse(engine, "offset",
                           "cuRAND's is not replayed for f64, nor an odd one for normals");
    source->group = 4 * words;
}

static void replay(tgen_builder *builder, tgen_params *engine, tgen_params *dist,
                   tgen_engine_kind kind) {
    const tgen_dtype *type = builder->target.type;
    tgen_engine *source = &builder->program->engine;
    *source = (tgen_engine){.kind = kind, .repeat = 1, .seed = builder->tensor->seed};
    int api = read_engine(source, engine);
    const distributions *ops = kind == TGEN_ENGINE_MRG ? &of_mrg
                               : api == API_CURAND     ? &of_curand
                                                       : &of_words;
    bool bits = strcmp(dist->name, "bits") == 0;
    if (!bits && strcmp(dist->name, "uniform") != 0 && strcmp(dist->name, "normal") != 0 &&
        strcmp(dist->name, "lognormal") != 0)
        tgen_params_refuse(engine, NULL, "it has no %s; it has bits, uniform, normal and lognormal",
                           dist->name);
    else if (bits ? type->bits != 32 : type->kind != TGEN_KIND_FLOAT || type->bits < 32)
        tgen_params_refuse(engine, NULL, "it makes %s in %s, not in %s", dist->name,
                           bits ? "u32, i32 or f32" : "f32 or f64", type->name);

    uint32_t values = 1;
    if (bits)
        tgen_add_step(builder, ops->bits);
    else
        values = add_reals(builder, dist, ops, api);
    source->group = tgen_op_shape_of(builder->program->steps[0].op).words / TGEN_CHUNK * values;
    if (api == API_CURAND)
        order_as_curand(source, engine, values);
}

void tgen_replay_philox(tgen_builder *builder, tgen_params *engine, tgen_params *dist) {
    replay(builder, engine, dist, TGEN_ENGINE_PHILOX);
}

void tgen_replay_xorwow(tgen_builder *builder, tgen_params *engine, tgen_params *dist) {
    replay(builder, engine, dist, TGEN_ENGINE_XORWOW);
}

void tgen_replay_mrg(tgen_builder *builder, tgen_params *engine, tgen_params *dist) {
    replay(builder, engine, dist, TGEN_ENGINE_MRG);
}
