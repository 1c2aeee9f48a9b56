#include "parallel/exit_guard.h"

#include "base/error.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic pid_t guarded; /* not its children */

static int truthful(int status) {
    static const char message[] = "tgen-mpi: a library failed, and has ended the run\n";
    if (status != TGEN_DATA_DIFFER || guarded != getpid())
        return status;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    return TGEN_SYSTEM_FAILED;
}

/* Open MPI leaves by _exit, which has no hook. Libraries find this one before the C library's. */
__attribute__((visibility("default"))) void _exit(int status) {
    for (status = truthful(status);;)
        syscall(SYS_exit_group, status);
}

static void on_any_exit(int status, void *unused) {
    (void)unused;
    if (truthful(status) != status)
        _exit(TGEN_SYSTEM_FAILED);
}

void tgen_exit_guard_begin(void) {
    guarded = getpid();
    on_exit(on_any_exit, NULL);
}

void tgen_exit_guard_end(void) { guarded = 0; }
