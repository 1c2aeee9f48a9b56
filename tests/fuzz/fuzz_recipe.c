/* A recipe that a file stored. */
#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tgen_recipe *recipe;
    tgen_error err = {""};
    tgen_status status = tgen_recipe_load((const char *)data, size, &recipe, &err);
    check_recipe(status, recipe, &err);
    return 0;
}
