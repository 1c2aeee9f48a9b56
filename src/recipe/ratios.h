/* Whether data will deduplicate and compress as it was asked to. */
#ifndef TGEN_RECIPE_RATIOS_H
#define TGEN_RECIPE_RATIOS_H

#include "recipe/recipe.h"

/* Adds to the recipe's notes for ratios that its sizes or count miss by more than 5%. */
void tgen_recipe_note_ratios(tgen_recipe *recipe);

#endif
