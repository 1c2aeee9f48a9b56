/* Progress on stderr: a bar on a terminal, and ever rarer plain lines in a log. */
#ifndef TGEN_RUN_METER_H
#define TGEN_RUN_METER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *verb; /* "writing"; NULL for a meter that shows nothing */
    uint64_t total, before;
    double began, due;
    bool terminal, drawn;
} tgen_meter;

/* `before` of the `total` bytes were done by an earlier run. `shown` should hold on one rank. */
tgen_meter tgen_meter_start(const char *verb, uint64_t total, uint64_t before, bool shown);

/* Whether it is time to show progress, and so worth adding up what the ranks have done. */
bool tgen_meter_due(const tgen_meter *meter);

/* `done` counts the bytes of this run, on all ranks. */
void tgen_meter_show(tgen_meter *meter, uint64_t done);

/* Takes the bar away. */
void tgen_meter_end(tgen_meter *meter);

#endif
