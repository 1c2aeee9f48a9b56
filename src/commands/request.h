/* From the command line to a recipe. */
#ifndef TGEN_COMMANDS_REQUEST_H
#define TGEN_COMMANDS_REQUEST_H

#include "run/run.h"

/* Agreed. The recipe of --job, --set and the flags. Rank 0 alone reads files, and shows notes. */
tgen_status tgen_request_recipe(const tgen_run *run, tgen_recipe **recipe, tgen_error *err);

#endif
