/* `info --stats`: all ranks read every value of a file or dataset. */
#ifndef TGEN_INFO_SURVEY_H
#define TGEN_INFO_SURVEY_H

#include "info/subject.h"

/* Agreed. Gives rank 0 a list of the statistics of each view that --tensor chooses; in a dataset,
 * over all its files. `first` is the recipe of the subject's first file. */
tgen_status tgen_survey(const tgen_run *run, const tgen_subject *subject, const tgen_recipe *first,
                        json_t **list, tgen_error *err);

#endif
