/* The public header's recipes and arrays. */
#include "compile/compile.h"
#include "library/context.h"
#include "recipe/job.h"

#include <string.h>

const char *tgen_version(void) { return TGEN_VERSION; }

static tgen_status settle_scale(tgen_tensor *tensor, tgen_error *err) {
    tgen_context *context = NULL;
    float largest = 0;
    tgen_status status = tgen_context_create(TGEN_CPU, 0, &context, err);
    if (status == TGEN_OK)
        status = tgen_context_largest(context, tensor, 0, 1, &largest, err);
    tgen_context_free(context);
    return status == TGEN_OK ? tgen_tensor_settle_scale(tensor, largest, err) : status;
}

tgen_status tgen_recipe_parse(const char *text, tgen_recipe **result, tgen_error *err) {
    if (result)
        *result = NULL;
    if (!text || !result)
        return tgen_refuse(err, "tgen_recipe_parse needs a text and a place for the recipe");
    tgen_recipe *recipe;
    tgen_status status =
        tgen_recipe_of_text(&(tgen_request){0}, "recipe", text, strlen(text), &recipe, err);
    if (status == TGEN_OK && recipe->files)
        status = tgen_refuse(err, "the job describes a set of files, which only tgen-mpi writes");
    for (size_t i = 0; status == TGEN_OK && i < recipe->tensor_count; i++)
        if (recipe->tensors[i].scale_pending)
            status = settle_scale(&recipe->tensors[i], err);
    if (status == TGEN_OK)
        *result = recipe;
    else
        tgen_recipe_free(recipe);
    return status;
}

const tgen_array *tgen_recipe_array(const tgen_recipe *recipe, size_t index) {
    return recipe && index < recipe->array_count ? recipe->arrays[index] : NULL;
}

const char *tgen_array_name(const tgen_array *array) { return array->name; }
const char *tgen_array_dtype(const tgen_array *array) { return array->dtype->name; }
int tgen_array_ndim(const tgen_array *array) { return array->ndim; }
const uint64_t *tgen_array_shape(const tgen_array *array) { return array->shape; }
uint64_t tgen_array_bytes(const tgen_array *array) { return array->bytes; }
