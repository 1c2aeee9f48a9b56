#include "parallel/stop.h"

#include "base/size.h"

#include <signal.h>
#include <stdatomic.h>

static const struct {
    int number;
    const char *name;
} stoppers[] = {{SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGUSR1, "SIGUSR1"}};

static atomic_int caught; /* any thread may get the signal */

static void note(int number) { caught = number; }

static void handle(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(number, &action, NULL);
}

void tgen_stop_catch(void) {
    for (size_t i = 0; i < TGEN_COUNT_OF(stoppers); i++)
        handle(stoppers[i].number, note);
    handle(SIGPIPE, SIG_IGN);
    handle(SIGXFSZ, SIG_IGN);
}

void tgen_stop_release(void) {
    for (size_t i = 0; i < TGEN_COUNT_OF(stoppers); i++)
        handle(stoppers[i].number, SIG_DFL);
    if (caught)
        raise(caught);
}

int tgen_stop_signal(void) { return caught; }

tgen_status tgen_stopped(int signal_number, tgen_error *err) {
    const char *name = "a signal";
    for (size_t i = 0; i < TGEN_COUNT_OF(stoppers); i++)
        if (stoppers[i].number == signal_number)
            name = stoppers[i].name;
    tgen_error_set(err, "stopped by %s", name);
    return TGEN_STOPPED;
}
