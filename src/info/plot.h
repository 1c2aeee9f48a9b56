/* `info --plot`: a heat map and a histogram of each view. */
#ifndef TGEN_INFO_PLOT_H
#define TGEN_INFO_PLOT_H

#include "info/subject.h"

/* For one rank. Draws the first few views that --tensor chooses, of the subject's first file. */
tgen_status tgen_plot(const tgen_run *run, const tgen_subject *subject, tgen_error *err);

#endif
