/* What `verify` does when it is given a recipe: it checks a file that any program wrote. */
#ifndef TGEN_COMMANDS_VERIFY_FOREIGN_H
#define TGEN_COMMANDS_VERIFY_FOREIGN_H

#include "run/target.h"

extern const tgen_verify_kind tgen_foreign_verify;

#endif
