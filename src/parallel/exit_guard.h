/* Status 1 says that data differ. Libraries also use it, when they end the program themselves:
 * OpenMP if it cannot make a thread, and MPI if it cannot start. */
#ifndef TGEN_PARALLEL_EXIT_GUARD_H
#define TGEN_PARALLEL_EXIT_GUARD_H

/* Between these calls, an exit with status 1 becomes a failure of the system. */
void tgen_exit_guard_begin(void);
void tgen_exit_guard_end(void);

#endif
