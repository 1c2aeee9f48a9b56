/* What must hold of any input that is accepted. A check that fails aborts. */
#ifndef TGEN_FUZZ_CHECK_H
#define TGEN_FUZZ_CHECK_H

#include "recipe/recipe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void require(bool condition, const char *what);

/* The input with a NUL after it. Caller frees. */
char *text_of(const uint8_t *data, size_t size);

/* A rope `config` names a file to read, which no random input should choose. */
bool names_a_file(const char *text);

/* A refusal must have a message. A recipe must read back as itself, both as stored and as a job,
 * and give data. Frees the recipe. */
void check_recipe(tgen_status status, tgen_recipe *recipe, const tgen_error *err);

/* The same, for the lines of the input as the values of these flags, which end with NULL. */
void check_flags(const uint8_t *data, size_t size, const char *const *keys);

#endif
