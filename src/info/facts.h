/* What `info` tells: one JSON object, printed as it is or as text. */
#ifndef TGEN_INFO_FACTS_H
#define TGEN_INFO_FACTS_H

#include "info/subject.h"

#include <stdio.h>

/* `first` is the recipe of the subject's first file. NULL when memory runs out. */
json_t *tgen_facts_gather(const tgen_subject *subject, const tgen_recipe *first,
                          const tgen_options *options);

void tgen_facts_print(const json_t *facts, FILE *out);

#endif
