/* The shell command that makes a file or dataset again. */
#ifndef TGEN_INFO_REMAKE_H
#define TGEN_INFO_REMAKE_H

#include "info/subject.h"

#include <stdio.h>

/* As a flag takes it: 4,8 for a list, and normal:mean=0.0,std=1.0 for a choice. */
void tgen_print_setting(FILE *out, const json_t *value);

/* One tensor is given by flags, and anything else by its recipe on standard input. `brief` takes
 * that from the file instead of spelling it out. Caller frees; NULL when memory runs out. */
char *tgen_remake_command(const tgen_subject *subject, const char *recipe, bool brief);

#endif
