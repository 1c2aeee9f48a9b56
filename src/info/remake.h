/* The shell command that makes a file or dataset again. */
#ifndef TGEN_INFO_REMAKE_H
#define TGEN_INFO_REMAKE_H

#include "info/subject.h"

enum { TGEN_SHORT_RECIPE = 1500 }; /* bytes that one can still read on a screen */

/* One tensor is given by flags, and anything else by its recipe on standard input. `brief` takes a
 * long recipe from the file instead of spelling it out. Caller frees; NULL when memory runs out. */
char *tgen_remake_command(const tgen_subject *subject, const char *recipe, bool brief);

#endif
