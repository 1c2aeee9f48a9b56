/* The parts of `generate`. */
#ifndef TGEN_COMMANDS_GENERATE_H
#define TGEN_COMMANDS_GENERATE_H

#include "run/plan.h"
#include "run/run.h"

/* Agreed. Shows what the plan would make. `output` may be NULL; else it takes `file_bytes`. */
tgen_status tgen_dry_run(const tgen_run *run, const tgen_recipe *recipe, const tgen_plan *plan,
                         const tgen_output *output, uint64_t file_bytes, tgen_error *err);

#endif
