#include "run/trust.h"

#include "base/size.h"
#include "recipe/recipe.h"

#include <stdlib.h>

/* The settings that decide which code makes the array. NULL when memory runs out. */
static char *kind_of(const tgen_array *array) {
    static const char *const incidental[] = {"key", "seed", "dims", "slice"};
    json_t *settings = json_copy(array->tensor->resolved);
    for (size_t i = 0; i < TGEN_COUNT_OF(incidental); i++)
        json_object_del(settings, incidental[i]);
    json_t *kind = json_pack("[s? o]", array->part, settings);
    char *text = json_dumps(kind, JSON_COMPACT);
    json_decref(kind);
    return text;
}

bool tgen_trust_needs_check(json_t *tally, const tgen_array *array) {
    char *kind = kind_of(array);
    json_int_t checks = json_integer_value(json_object_get(tally, kind));
    json_object_set_new(tally, kind, json_integer(checks + 1));
    free(kind);
    return checks < TGEN_CHECKS_A_KIND;
}
