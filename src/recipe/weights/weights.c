#include "recipe/weights/weights.h"

#include "recipe/shape.h"
#include "recipe/weights/rules.h"
#include "settings/json.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* job->weights has an object for each of these. The tallies map a key to [count, first name]. */
#define SHAPES "shapes"   /* the address of a tensor's own settings -> [dtype's row, dims...] */
#define USED "used"       /* by the rule's text */
#define OWN "own"         /* by the user's pattern */
#define UNKNOWN "unknown" /* by the name without its numbers */

static json_t *section_of(const tgen_job *job, const char *key) {
    if (!json_object_get(job->weights, key))
        json_object_set_new_nocheck(job->weights, key, json_object());
    return json_object_get(job->weights, key);
}

static json_t *setting_of(const tgen_job *job, const json_t *own, const char *key) {
    json_t *value = json_object_get(job->request.flags, key);
    value = value ? value : json_object_get(own, key);
    return value ? value : json_object_get(job->defaults, key);
}

/* NULL if the dims or the type are wrong, which the tensor's own reader will tell. */
static json_t *read_shape(const tgen_job *job, const json_t *own) {
    json_t *settings = json_pack("{sO*sO*}", "dims", setting_of(job, own, "dims"), "dtype",
                                 setting_of(job, own, "dtype"));
    tgen_params params;
    tgen_params_open(&params, settings, NULL);
    json_decref(settings);
    params.variables = job->variables;
    uint64_t dims[TGEN_MAX_AXES];
    tgen_tensor tensor = {.dims = dims};
    tgen_shape_read_dims(&tensor, &params, job->draws, false);
    const tgen_dtype *dtype = tgen_param_dtype(&params, "dtype", "f32");
    if (tgen_params_close(&params) != TGEN_OK)
        return NULL;
    json_t *shape = json_pack("[i]", (int)(dtype - tgen_dtypes));
    for (int axis = 0; axis < tensor.ndim; axis++)
        json_array_append_new(shape, json_integer((json_int_t)dims[axis]));
    return shape;
}

/* Completes a weight that has its job and name. */
static bool describe(tgen_weight *weight) {
    const json_t *own = json_object_get(weight->job->tensors, weight->name.text);
    if (!own)
        return false;
    char address[24];
    snprintf(address, sizeof address, "%p", (const void *)own);
    json_t *shapes = section_of(weight->job, SHAPES);
    if (!json_object_get(shapes, address))
        json_object_set_new_nocheck(shapes, address, read_shape(weight->job, own));
    const json_t *shape = json_object_get(shapes, address);
    weight->dtype = &tgen_dtypes[json_integer_value(json_array_get(shape, 0))];
    weight->ndim = (int)json_array_size(shape) - 1;
    for (int axis = 0; axis < weight->ndim; axis++) {
        uint64_t length = (uint64_t)json_integer_value(json_array_get(shape, (size_t)axis + 1));
        weight->dims[axis] = length ? length : 1;
    }
    return weight->ndim > 0;
}

bool tgen_weight_ends(const tgen_weight *weight, const char *end) {
    size_t length = strlen(weight->name.text), size = strlen(end);
    return length >= size && strcmp(weight->name.text + length - size, end) == 0;
}

bool tgen_weight_sibling(const tgen_weight *weight, const char *from, const char *to,
                         tgen_weight *sibling) {
    if (!tgen_weight_ends(weight, from))
        return false;
    size_t kept = strlen(weight->name.text) - strlen(from);
    if (kept + strlen(to) > TGEN_MAX_NAME)
        return false;
    sibling->job = weight->job;
    memcpy(sibling->name.text, weight->name.text, kept);
    memcpy(sibling->name.text + kept, to, strlen(to) + 1);
    return describe(sibling);
}

static bool tally(const tgen_job *job, const char *section, const char *key, const char *name) {
    json_t *counts = section_of(job, section);
    json_t *count = json_array_get(json_object_get(counts, key), 0);
    if (count && json_integer_value(count) > 0)
        return !name || json_integer_set(count, json_integer_value(count) + 1) == 0;
    return (count && !name) ||
           json_object_set_new_nocheck(counts, key, json_pack("[is?]", name != NULL, name)) == 0;
}

static bool tally_unknown(const tgen_job *job, const char *name) {
    char kind[TGEN_MAX_NAME + 1], *end = kind;
    for (const char *at = name; *at; at++)
        if (!isdigit((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    return tally(job, UNKNOWN, kind, name);
}

/* A new reference to the dist as an object if it is `weights`, else NULL. */
static json_t *read_choice(const tgen_job *job, json_t *dist) {
    const char *text = json_string_value(dist);
    json_t *variable = text ? json_object_get(job->variables, text) : NULL, *choice = NULL;
    dist = variable ? variable : dist;
    text = json_string_value(dist);
    if (text && strcasestr(text, "weights"))
        tgen_params_parse(text, true, &choice, NULL);
    else if (json_is_object(dist))
        choice = json_incref(dist);
    const char *key;
    const json_t *value;
    json_object_foreach (choice, key, value)
        if (tgen_text_same(key, "name") && json_is_string(value) &&
            tgen_text_same(json_string_value(value), "weights"))
            return choice;
    json_decref(choice);
    return NULL;
}

/* Sets `found` to the dist of the first pattern that matches. Rules stand under `rules`, or, as a
 * flag has to give them, beside the name. */
static tgen_status match_own(const tgen_job *job, json_t *rules, bool outer, const char *name,
                             json_t **found, tgen_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach (rules, key, value) {
        tgen_status status = TGEN_OK;
        if (json_is_null(value) || (outer && tgen_text_same(key, "name")))
            continue;
        if (outer && tgen_text_same(key, "rules") && json_is_object(value)) {
            status = match_own(job, value, false, name, found, err);
        } else if (outer && !strpbrk(key, "*.")) {
            status = tgen_refuse(err,
                                 "dist weights: '%.80s' is neither `rules` with a mapping, nor a "
                                 "pattern of names such as *norm.weight",
                                 key);
        } else {
            bool matches = !*found && fnmatch(key, name, 0) == 0;
            *found = matches ? value : *found;
            status = tally(job, OWN, key, matches ? name : NULL) ? TGEN_OK : tgen_no_memory(err);
        }
        if (status != TGEN_OK)
            return status;
    }
    return TGEN_OK;
}

/* A new reference, or NULL when memory runs out. */
static json_t *apply_rules(const tgen_job *job, const char *name) {
    tgen_weight weight = {.job = job};
    snprintf(weight.name.text, sizeof weight.name.text, "%s", name);
    if (!describe(&weight))
        return json_string("const");
    tgen_ruling ruling = tgen_weight_rule(&weight);
    if (ruling.rule ? tally(job, USED, ruling.rule, name) : tally_unknown(job, name))
        return ruling.dist;
    json_decref(ruling.dist);
    return NULL;
}

tgen_status tgen_weights_choose(const tgen_job *job, const char *name, json_t *settings,
                                tgen_error *err) {
    json_t *given = json_object_get(settings, "dist"), *own = NULL;
    json_t *choice = job->stored ? NULL : read_choice(job, given);
    if (!choice)
        return TGEN_OK;
    tgen_status status = job->files
                             ? tgen_refuse(err, "dist weights: does not apply to a set of files")
                             : match_own(job, choice, true, name, &own, err);
    tgen_job_locate(job, given, NULL, status, err);
    if (status == TGEN_OK &&
        json_object_set_new(settings, "dist", own ? json_incref(own) : apply_rules(job, name)) != 0)
        status = tgen_no_memory(err);
    json_decref(choice);
    return status;
}

static json_t *note_of(const char *section, const char *key, long count, const char *first) {
    char others[48] = "";
    if (count > 1)
        snprintf(others, sizeof others, " and %ld more", count - 1);
    if (strcmp(section, UNKNOWN) == 0)
        return json_sprintf("no rule knows %s%s; reals are small normals, and integers 0", first,
                            others);
    if (strcmp(section, USED) == 0)
        return json_sprintf("%s (%s%s)", key, first, others);
    return first ? json_sprintf("your rule for %s (%s%s)", key, first, others)
                 : json_sprintf("your rule for %s is not used", key);
}

tgen_status tgen_weights_report(const tgen_job *job, json_t *notes, tgen_error *err) {
    static const char *const sections[] = {OWN, USED, UNKNOWN, NULL};
    for (const char *const *section = sections; *section; section++) {
        const char *key;
        const json_t *entry;
        json_object_foreach (json_object_get(job->weights, *section), key, entry) {
            long count = (long)json_integer_value(json_array_get(entry, 0));
            const char *first = json_string_value(json_array_get(entry, 1));
            if (tgen_name_check_text(key, NULL) != TGEN_OK)
                key = "a pattern";
            if (json_array_append_new(notes, note_of(*section, key, count, first)) != 0)
                return tgen_no_memory(err);
        }
    }
    return TGEN_OK;
}
