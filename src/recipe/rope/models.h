/* What transformers 5.17 takes for keys that a model's config.json leaves out. */
#ifndef TGEN_RECIPE_ROPE_MODELS_H
#define TGEN_RECIPE_ROPE_MODELS_H

#include <stdbool.h>

enum {
    TGEN_MODEL_OWN_SCALING = 1, /* with no RoPE object, it takes one of its own */
    TGEN_MODEL_OWN_LAYERS = 2,  /* it has layer types, whose defaults differ */
    TGEN_MODEL_FLAT_LAYERS = 4, /* its older spelling scales only full_attention */
    TGEN_MODEL_LONGROPE = 8,    /* "su" and "yarn" mean longrope */
    TGEN_MODEL_LATENT = 16,     /* qk_rope_head_dim has the fraction applied already */
    TGEN_MODEL_NO_SEQUENCE = 32 /* whatever its keys say, it has no RoPE along a sequence */
};

typedef struct {
    const char *model_types; /* separated by spaces */
    double base;             /* 0: the config must give it */
    double fraction;         /* of the head that turns; 0: the config must give it */
    int head_dim;            /* 0: hidden_size / num_attention_heads; -1: the config must give it */
    unsigned quirks;         /* TGEN_MODEL_... */
    double sliding_base;     /* of sliding_attention layers; 0: as the others */
    int global_head_dim;     /* of full_attention layers; 0: as the others */
    const char *head_alias;  /* its own name for head_dim, or NULL */
} tgen_rope_model;

/* The row for a `model_type`, or that with "_text" after it; else the generic defaults. */
const tgen_rope_model *tgen_rope_model_find(const char *model_type);
bool tgen_rope_model_is_known(const tgen_rope_model *model);

/* Whether `name`, or that with "_text" after it, is among words that spaces separate. */
bool tgen_rope_lists(const char *words, const char *name);

#endif
