#include "recipe/alike.h"

#include "settings/json.h"

#include <stdlib.h>
#include <string.h>

json_t *tgen_alike_entry(json_t *pool, const char *name, json_t *entry, bool *known) {
    const char *key = json_string_value(json_object_get(entry, "key"));
    if (key && strcmp(key, name) == 0) {
        json_t *copy = json_copy(entry); /* an anchor may stand for the original */
        json_decref(entry);
        entry = copy;
        json_object_set_new(entry, "key", json_true());
    }
    char *text = json_dumps(entry, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *found = json_incref(json_object_get(pool, text));
    *known = found != NULL;
    if (!found && text && json_object_set_nocheck(pool, text, entry) == 0)
        found = json_incref(entry);
    free(text);
    json_decref(entry);
    return found;
}

typedef struct {
    const char *at, *end;
    json_t *pool;
    json_error_t *problem;
} scanner;

static bool accept(scanner *s, char mark) {
    while (s->at < s->end && *s->at && strchr(" \t\r\n", *s->at))
        s->at++;
    bool found = s->at < s->end && *s->at == mark;
    s->at += found;
    return found;
}

static json_t *load_value(scanner *s) {
    json_t *value =
        json_loadb(s->at, (size_t)(s->end - s->at),
                   JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, s->problem);
    s->at += value ? s->problem->position : 0;
    return value;
}

static json_t *malformed(const scanner *s, json_t *value, const char *why) {
    if (!*s->problem->text)
        snprintf(s->problem->text, sizeof s->problem->text, "%s", why);
    json_decref(value);
    return NULL;
}

/* The document, or its `tensors`, whose '{' has been read. */
static json_t *load_members(scanner *s, bool tensors) {
    json_t *object = json_object();
    if (accept(s, '}'))
        return object;
    do {
        json_t *key = load_value(s), *value = NULL;
        const char *name = json_string_value(key);
        bool known = json_object_get(object, name);
        if (name && !known && accept(s, ':'))
            value = !tensors && strcmp(name, "tensors") == 0 && accept(s, '{')
                        ? load_members(s, true)
                        : load_value(s);
        if (value && tensors)
            value = tgen_alike_entry(s->pool, name, value, &(bool){false});
        bool added = value && json_object_set_new_nocheck(object, name, value) == 0;
        json_decref(key);
        if (!added)
            return malformed(s, object, known ? "duplicate object key" : "\"KEY\": VALUE expected");
    } while (accept(s, ','));
    return accept(s, '}') ? object : malformed(s, object, "'}' expected");
}

json_t *tgen_alike_load(const char *text, size_t size, json_error_t *problem) {
    scanner s = {text, text + size, NULL, problem};
    if (!accept(&s, '{'))
        return json_loadb(text, size, 0, problem);
    problem->text[0] = '\0';
    s.pool = json_object();
    json_t *root = load_members(&s, false);
    json_decref(s.pool);
    return root && (accept(&s, '\0') || s.at != s.end) ? malformed(&s, root, "end of file expected")
                                                       : root;
}

/* A pool's value is [the tensor's place], and then its weight once that was needed. */
const tgen_tensor *tgen_alike_find(json_t *pool, const tgen_recipe *recipe, const char *settings,
                                   size_t *weight) {
    json_t *found = json_object_get(pool, settings);
    if (!found)
        return NULL;
    const tgen_tensor *model = &recipe->tensors[json_integer_value(json_array_get(found, 0))];
    if (json_array_size(found) == 1) {
        char *text = tgen_json_dump(model->resolved);
        size_t length = text ? strlen(text) - strlen(model->key) : 0;
        free(text);
        if (!length || json_array_append_new(found, json_integer((json_int_t)length)) != 0)
            return NULL;
    }
    *weight = (size_t)json_integer_value(json_array_get(found, 1));
    return model;
}

bool tgen_alike_note(json_t *pool, const tgen_recipe *recipe, const char *settings,
                     const tgen_tensor *tensor) {
    json_t *place = json_pack("[I]", (json_int_t)(tensor - recipe->tensors));
    return json_object_set_new_nocheck(pool, settings, place) == 0;
}
