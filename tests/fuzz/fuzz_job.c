/* A job file. */
#include "check.h"
#include "recipe/job.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    if (!names_a_file(text)) {
        tgen_recipe *recipe;
        tgen_error err = {""};
        tgen_status status =
            tgen_recipe_of_text(&(tgen_request){0}, "job", text, strlen(text), &recipe, &err);
        check_recipe(status, recipe, &err);
    }
    free(text);
    return 0;
}
