/* The one table of recipe keys. It drives the flags, --help, a job's keys and their order. */
#ifndef TGEN_SETTINGS_KEYS_H
#define TGEN_SETTINGS_KEYS_H

#include <stddef.h>

typedef struct {
    const char *key;      /* in a job, a stored recipe and tgen_request's flags: "scale_round" */
    const char *flag;     /* without dashes in front: "scale-round"; NULL if only jobs have it */
    const char *argument; /* "RULE" */
    const char *help;
} tgen_key;

extern const tgen_key tgen_keys[];
extern const size_t tgen_key_count;

/* The row of a key in any case, with '-' and '_' alike. NULL if there is none. */
const tgen_key *tgen_key_find(const char *key);

#endif
