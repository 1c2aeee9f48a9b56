/* The rules for plain tensors. They know the words of checkpoints, and no architecture. */
#include "recipe/weights/rules.h"

#include "base/size.h"

#include <math.h>
#include <string.h>

/* In "layers.3.Q_proj.weight", the leaf is "weight" and the owner "q_proj". */
typedef struct {
    tgen_name lower;
    const char *leaf, *owner;
    bool in_attention;
} parts;

static void split(parts *p, const char *name) {
    for (size_t k = 0; k == 0 || name[k - 1]; k++)
        p->lower.text[k] = (char)(name[k] >= 'A' && name[k] <= 'Z' ? name[k] - 'A' + 'a' : name[k]);
    p->in_attention = strstr(p->lower.text, "attn") || strstr(p->lower.text, "attention");
    p->leaf = p->owner = "";
    for (char *rest = p->lower.text, *part; (part = strsep(&rest, "./"));) {
        if (!part[strspn(part, "0123456789")])
            continue;
        p->owner = p->leaf;
        p->leaf = part;
    }
}

/* Whether `text` is one of the words, each of which may begin or end with '*'. */
static bool is(const char *text, const char *words) {
    size_t length = strlen(text);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t whole = strcspn(word, " ");
        bool open_start = *word == '*', open_end = word[whole - 1] == '*';
        size_t size = whole - open_start - open_end;
        for (size_t at = 0; at + size <= length && (at == 0 || open_start); at++)
            if ((open_end || at + size == length) &&
                memcmp(text + at, word + open_start, size) == 0)
                return true;
        word += whole;
    }
    return false;
}

static bool ends_attention(const parts *p) {
    return p->in_attention && is(p->owner, "o_proj out_proj dense wo wo_b c_proj o out_lin");
}

/* Attention averages its tokens. At full strength it would make them all alike within some layers,
 * and a router would then send all to the same experts. */
double tgen_weight_deviation(const char *name, double inputs) {
    parts p;
    split(&p, name);
    return (ends_attention(&p) ? 0.125 : 1) / sqrt(inputs);
}

static json_t *matrix(const tgen_weight *w, const parts *p) {
    double inputs = (double)w->dims[w->ndim - 1];
    if (w->ndim > 3 || is(p->owner, "*conv*"))
        for (int axis = 1; axis < w->ndim - 1; axis++)
            inputs *= (double)w->dims[axis];
    return tgen_weights_normal(tgen_weight_deviation(w->name.text, inputs));
}

static tgen_ruling matrix_rule(const tgen_weight *w, const parts *p) {
    const char *module = is(p->leaf, "weight") ? p->owner : p->leaf;
    const char *rule = "matrices: normal, std 1/sqrt(inputs)";
    if (is(module, "*embed* wte wpe lm_head"))
        rule = "embeddings and heads: normal, std 1/sqrt(width)";
    else if (is(module, "gate router wg") || is(p->owner, "router"))
        rule = "routers and gates: normal, std 1/sqrt(inputs)";
    else if (ends_attention(p))
        rule = "attention's outputs: normal, std 1/sqrt(64 inputs)";
    else if (!is(p->leaf, "*weight* *proj* *embed* *_emb *_token fn *_fn *pos* ape kernel w1 w2 w3 "
                          "v1 q k v o r probe *_extensor"))
        rule = NULL;
    return (tgen_ruling){rule, matrix(w, p)};
}

static tgen_ruling real_rule(const tgen_weight *w, const parts *p) {
    bool vector = w->ndim == 1;
    if (is(p->leaf, "*bias* beta *_mean *sink* base *_base b1 b2 eps"))
        return (tgen_ruling){"biases: 0", tgen_weights_const(0)};
    if (is(p->leaf, "weight gamma g scale") && (vector || is(p->owner, "*norm")))
        return (tgen_ruling){"norms: 1", tgen_weights_const(1)};
    if (is(p->leaf, "*_scale *_scale_inv scales *_residual *_scalar *_var *_invstd layer_scale* "
                    "lambda_1 lambda_2 ls1 ls2 d *_gate temp temperature"))
        return (tgen_ruling){"gains: 1", tgen_weights_const(1)};
    if (is(p->leaf, "a_log a *_decay time_first time_mix* recurrent_param slope_rate alpha*"))
        return (tgen_ruling){"rates and mixes: uniform in [0, 1)", tgen_weights_uniform(0, 1)};
    if (vector && is(p->leaf, "lambda_* *embedding *newline *_token *_init"))
        return (tgen_ruling){"learned vectors: normal, std 1/sqrt(width)", matrix(w, p)};
    return vector ? (tgen_ruling){NULL, tgen_weights_normal(0.02)} : matrix_rule(w, p);
}

static tgen_ruling integer_rule(const tgen_weight *w, const parts *p) {
    tgen_weight router;
    if (is(p->leaf, "position_ids"))
        return (tgen_ruling){"positions: 0, 1, 2, ...", json_string("index")};
    if (is(p->leaf, "num_batches_tracked token_type_ids"))
        return (tgen_ruling){"counters and type ids: 0", tgen_weights_integer(0)};
    if (tgen_weight_sibling(w, "tid2eid", "weight", &router) &&
        router.dims[0] >= w->dims[w->ndim - 1])
        return (tgen_ruling){
            "tables of experts: distinct choices",
            json_pack("{sssI}", "name", "choice", "n", (json_int_t)router.dims[0])};
    return (tgen_ruling){NULL, tgen_weights_integer(0)};
}

tgen_ruling tgen_weight_rule(const tgen_weight *weight) {
    tgen_ruling ruling = tgen_quantised_rule(weight);
    if (ruling.rule)
        return ruling;
    parts p;
    split(&p, weight->name.text);
    if (weight->dtype->codes == TGEN_CODES_POWER) /* it has no 0 and no sign */
        return (tgen_ruling){"gains: 1", tgen_weights_const(1)};
    return (tgen_dtype_is_integer(weight->dtype) ? integer_rule : real_rule)(weight, &p);
}
