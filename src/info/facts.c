#include "info/facts.h"

#include "info/remake.h"
#include "info/view.h"
#include "recipe/fileset.h"
#include "run/report.h"

#include <stdlib.h>

static void add_file(json_t *facts, const tgen_subject *subject) {
    const tgen_record *record = &subject->single->record;
    bool trusted = subject->complete && !*subject->damage.message;
    tgen_report_add_folder(facts, &subject->single->layout);
    tgen_report_add_tensors(facts, subject->recipe, trusted ? record->digests : NULL);
}

/* A drawn length differs from file to file, so it goes by its name. */
static void add_dataset(json_t *facts, const tgen_subject *subject, const tgen_recipe *first) {
    const tgen_fileset *files = subject->recipe->files;
    const json_t *settings = json_object_get(subject->recipe->resolved, "tensors");
    json_t *tensors = json_array();
    for (size_t i = 0; i < first->tensor_count; i++) {
        const tgen_tensor *tensor = &first->tensors[i];
        const json_t *own = json_object_get(settings, (tensor->from ? tensor->from : tensor)->name);
        json_array_append_new(tensors, json_pack("{ss sO ss}", "name", tensor->name, "dims",
                                                 json_object_get(own, "dims"), "dtype",
                                                 tensor->dtype->name));
    }
    json_object_set_new(facts, "files", tgen_count_to_json(tgen_fileset_count(files)));
    json_object_set_new(facts, "first_file", json_string(tgen_fileset_path(files, 0).text));
    json_object_set_new(facts, "bytes", tgen_count_to_json(subject->bytes));
    json_object_set_new(facts, "tensors", tensors);
}

static void choose_tensors(json_t *facts, const tgen_recipe *first, const char *pattern) {
    json_t *chosen = json_array(), *all = json_object_get(facts, "tensors");
    for (size_t i = 0; i < first->tensor_count; i++)
        if (tgen_tensor_matches(&first->tensors[i], pattern))
            json_array_append(chosen, json_array_get(all, i));
    json_object_set_new(facts, "tensors", chosen);
}

json_t *tgen_facts_gather(const tgen_subject *subject, const tgen_recipe *first,
                          const tgen_options *options) {
    const char *damage = subject->damage.message;
    const char *state = *damage ? "damaged" : subject->complete ? "whole" : "unfinished";
    json_t *facts = json_pack("{so ss ss so* so*}", "path", tgen_text_to_json(subject->path),
                              "format", subject->format, "state", state, "damage",
                              *damage ? tgen_text_to_json(damage) : NULL, "digest",
                              subject->complete ? tgen_digest_to_json(subject->digest) : NULL);
    if (subject->recipe->files)
        add_dataset(facts, subject, first);
    else
        add_file(facts, subject);
    choose_tensors(facts, first, options->tensor);

    char *recipe = tgen_recipe_json(subject->recipe);
    char *command = recipe ? tgen_remake_command(subject, recipe, !options->json) : NULL;
    if (!command ||
        json_object_set_new(facts, "recipe",
                            subject->recipe->has_kinds
                                ? json_loads(recipe, 0, NULL)
                                : tgen_recipe_to_json(subject->recipe)) != 0 ||
        json_object_set_new(facts, "command", tgen_text_to_json(command)) != 0) {
        json_decref(facts);
        facts = NULL;
    }
    free(recipe);
    free(command);
    return facts;
}
