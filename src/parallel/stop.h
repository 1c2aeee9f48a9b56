/* SIGTERM, SIGINT and SIGUSR1 ask a run to stop. Repeats mean nothing. */
#ifndef TGEN_PARALLEL_STOP_H
#define TGEN_PARALLEL_STOP_H

#include "base/error.h"

/* From now on these signals are only noted. Also turns SIGPIPE and SIGXFSZ into write errors. */
void tgen_stop_catch(void);

/* Lets them end the process again: for work that may block for ever, or has nothing to save. */
void tgen_stop_release(void);

/* The signal that this rank has caught, or 0. Ranks must agree on it before any stops. */
int tgen_stop_signal(void);

/* Sets the message "stopped by SIGTERM" and returns TGEN_STOPPED. */
tgen_status tgen_stopped(int signal_number, tgen_error *err);

#endif
