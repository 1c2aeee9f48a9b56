#include "recipe/ratios.h"

#include "base/size.h"
#include "recipe/fileset_inner.h"

#include <math.h>
#include <string.h>

enum { SAMPLED_FILES = 32, SAMPLED_ARRAYS = 4096 };

/* Bytes of an array, of its distinct blocks, and of what is random in those. */
typedef struct {
    double all, distinct, random;
} volumes;

static double setting(const json_t *settings, const char *key) {
    const json_t *dist = json_object_get(settings, "dist");
    const char *name = json_string_value(json_object_get(dist, "name"));
    return name && strcmp(name, "bits") == 0 ? json_number_value(json_object_get(dist, key)) : 0;
}

static bool asks_ratio(const json_t *settings) {
    return setting(settings, "dedupe") > 1 || setting(settings, "compress") > 1;
}

static void add_volumes(volumes *sum, const tgen_tensor *tensor) {
    double bytes = tensor->arrays->item_bytes, block = setting(tensor->resolved, "block");
    for (int axis = 0; axis < tensor->arrays->ndim; axis++)
        bytes *= (double)tensor->arrays->whole[axis];
    double blocks = fmax(rint(ceil(bytes / block) / setting(tensor->resolved, "dedupe")), 1);
    double distinct = fmin(blocks * block, bytes), tail = fmod(distinct, block);
    double random = rint(block / setting(tensor->resolved, "compress"));
    sum->all += bytes;
    sum->distinct += distinct;
    sum->random += floor(distinct / block) * random + fmin(tail, random);
}

static bool note_miss(tgen_recipe *recipe, const char *whose, const char *key, double asked,
                      double reached, const char *advice) {
    if (!(fabs(reached / asked - 1) > 0.05))
        return false;
    json_array_append_new(recipe->notes, json_sprintf("%s: %s=%g comes to %.3g, %s", whose, key,
                                                      asked, reached, advice));
    return true;
}

/* One tensor's notes stand for all: a job may have thousands. */
static void note_tensors(tgen_recipe *recipe, tgen_recipe *const *samples, size_t count) {
    bool noted = false;
    for (size_t t = 0; count > 0 && t < samples[0]->tensor_count && !noted; t++) {
        const tgen_tensor *tensor = &samples[0]->tensors[t];
        if (!asks_ratio(tensor->resolved))
            continue;
        volumes sum = {0};
        for (size_t i = 0; i < count; i++)
            add_volumes(&sum, &samples[i]->tensors[t]);
        noted = note_miss(recipe, tensor->name, "dedupe", setting(tensor->resolved, "dedupe"),
                          sum.all / sum.distinct,
                          recipe->files ? "as a file has too few blocks; to repeat data across "
                                          "files, put dedupe under `files`"
                                        : "as it has too few blocks; try a smaller block");
        noted |= note_miss(recipe, tensor->name, "compress", setting(tensor->resolved, "compress"),
                           sum.distinct / sum.random,
                           "as its last block is cut short; try a smaller block");
    }
}

static void note_set(tgen_recipe *recipe, const tgen_fileset *files) {
    double originals = (double)tgen_fileset_original(files, files->count - 1) + 1;
    note_miss(recipe, "files", "dedupe", files->dedupe, (double)files->count / originals,
              "as there are too few files");
    bool asked = false;
    const char *name;
    const json_t *settings;
    json_object_foreach (files->tensors, name, settings)
        asked |= asks_ratio(settings);
    tgen_recipe *samples[SAMPLED_FILES];
    size_t wanted = tgen_min(SAMPLED_ARRAYS / files->array_count + 1, SAMPLED_FILES), count = 0;
    while (asked && count < tgen_min(wanted, files->count) &&
           tgen_fileset_recipe(files, count, &samples[count], NULL) == TGEN_OK)
        count++;
    note_tensors(recipe, samples, count);
    while (count > 0)
        tgen_recipe_free(samples[--count]);
}

void tgen_recipe_note_ratios(tgen_recipe *recipe) {
    if (recipe->files)
        note_set(recipe, recipe->files);
    else
        note_tensors(recipe, &recipe, 1);
}
