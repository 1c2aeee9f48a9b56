/* A recipe as JSON. Its tensors are put in only here, since alike ones share their settings. */
#include "recipe/recipe.h"
#include "settings/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A new reference. */
static json_t *settings_of(const tgen_tensor *tensor) {
    if (!tensor->model)
        return json_incref(tensor->resolved);
    json_t *own = json_copy(tensor->resolved);
    if (json_object_set_new(own, "key", json_string_nocheck(tensor->key)) == 0)
        return own;
    json_decref(own);
    return NULL;
}

json_t *tgen_recipe_to_json(const tgen_recipe *recipe) {
    if (recipe->files)
        return json_incref(recipe->resolved);
    json_t *whole = json_copy(recipe->resolved), *tensors = json_object();
    bool ok = json_object_set_new(whole, "tensors", tensors) == 0;
    for (size_t i = 0; ok && i < recipe->tensor_count; i++)
        ok = json_object_set_new_nocheck(tensors, recipe->tensors[i].name,
                                         settings_of(&recipe->tensors[i])) == 0;
    if (ok)
        return whole;
    json_decref(whole);
    return NULL;
}

/* A name's only character that needs an escape is the quote. */
static void print_name(FILE *out, const char *name) {
    fputc('"', out);
    for (const char *quote; (quote = strchr(name, '"')); name = quote + 1)
        fprintf(out, "%.*s\\\"", (int)(quote - name), name);
    fputs(name, out);
    fputc('"', out);
}

/* Prints the model's text with the tensor's own key in it. */
static void print_alike(FILE *out, const char *text, const tgen_tensor *tensor) {
    const char *key = strstr(text, ",\"key\":") + strlen(",\"key\":"), *end = key + 1;
    for (; *end != '"'; end++)
        end += *end == '\\';
    fwrite(text, 1, (size_t)(key - text), out);
    print_name(out, tensor->key);
    fputs(end + 1, out);
}

static bool print_tensors(FILE *out, const tgen_recipe *recipe) {
    char **texts = (char **)calloc(recipe->tensor_count, sizeof *texts);
    bool ok = texts != NULL;
    for (size_t i = 0; ok && i < recipe->tensor_count; i++) {
        const tgen_tensor *tensor = &recipe->tensors[i];
        fputc(i ? ',' : '{', out);
        print_name(out, tensor->name);
        fputc(':', out);
        if (tensor->model)
            print_alike(out, texts[tensor->model - recipe->tensors], tensor);
        else
            ok = (texts[i] = tgen_json_dump(tensor->resolved)) && fputs(texts[i], out) >= 0;
    }
    for (size_t i = 0; texts && i < recipe->tensor_count; i++)
        free(texts[i]);
    free((void *)texts);
    return ok && fputc('}', out) >= 0;
}

bool tgen_recipe_print(FILE *out, const tgen_recipe *recipe) {
    const char *key;
    const json_t *value;
    char before = '{';
    bool ok = true;
    json_object_foreach (recipe->resolved, key, value) {
        fprintf(out, "%c\"%s\":", before, key);
        ok = ok && (json_is_null(value) ? print_tensors(out, recipe) : tgen_json_print(out, value));
        before = ',';
    }
    return ok && fputc('}', out) >= 0;
}

char *tgen_recipe_json(const tgen_recipe *recipe) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    bool ok = tgen_recipe_print(out, recipe);
    if (fclose(out) == 0 && ok)
        return text;
    free(text);
    return NULL;
}
