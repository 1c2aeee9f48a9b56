/* A model's config.json. */
#include "check.h"
#include "recipe/rope/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *layer = size % 2 ? "full_attention" : NULL;
    tgen_rope_config config;
    if (tgen_rope_config_parse(&config, (const char *)data, size, layer, NULL) != TGEN_OK)
        return 0;
    json_object_set_new(config.keys, "name", json_string("rope"));
    tgen_request request = {.flags = json_pack("{s[iI] sO}", "dims", 4096,
                                               (json_int_t)config.rotary_dim, "dist", config.keys)};
    tgen_recipe *recipe;
    tgen_error err = {""};
    tgen_status status = tgen_recipe_build(&request, &recipe, &err);
    check_recipe(status, recipe, &err);
    json_decref(request.flags);
    tgen_rope_config_free(&config);
    return 0;
}
