#include "run/meter.h"

#include "base/text.h"
#include "parallel/world.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* In seconds. A log gets a line whenever the time so far has doubled, up to the last figure. */
static const double REDRAW = 0.2, FIRST_LINE = 2, LONGEST_SILENCE = 60;

enum { WIDEST_BAR = 40 };

tgen_meter tgen_meter_start(const char *verb, uint64_t total, uint64_t before, bool shown) {
    tgen_meter meter = {.verb = shown ? verb : NULL, .total = total, .before = before};
    meter.terminal = isatty(STDERR_FILENO);
    meter.began = tgen_seconds();
    meter.due = meter.began + (meter.terminal ? REDRAW : FIRST_LINE);
    return meter;
}

bool tgen_meter_due(const tgen_meter *meter) { return meter->verb && tgen_seconds() >= meter->due; }

static tgen_short_text time_left(double seconds) {
    tgen_short_text left = {"?"};
    if (seconds < 1e9) {
        long whole = lround(seconds);
        snprintf(left.text, sizeof left.text, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60,
                 whole % 60);
    }
    return left;
}

static void draw_bar(const char *verb, double part, const char *figures) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = (window.ws_col ? window.ws_col : 80) - 1; /* a full line would wrap */
    int width = (int)fmin(WIDEST_BAR, fmax(0, columns - 4.0 - strlen(verb) - strlen(figures)));
    char bar[WIDEST_BAR + 1] = "", line[256];
    for (int i = 0; i < width; i++)
        bar[i] = i + 1 <= part * width ? '#' : '.';
    snprintf(line, sizeof line, "%s [%s] %s", verb, bar, figures);
    fprintf(stderr, "\r%.*s\033[K", columns, width ? line : figures);
}

void tgen_meter_show(tgen_meter *meter, uint64_t done) {
    if (!meter->verb)
        return;
    double now = tgen_seconds(), elapsed = now - meter->began, rate = (double)done / elapsed;
    uint64_t reached = meter->before + done;
    double part = meter->total ? (double)reached / (double)meter->total : 1;
    char figures[192];
    snprintf(figures, sizeof figures, "%3d%% of %s, %s/s, %s left", (int)(100 * part),
             tgen_text_of_size(meter->total).text, tgen_text_of_size((uint64_t)rate).text,
             time_left(done ? (double)(meter->total - reached) / rate : INFINITY).text);
    if (meter->terminal)
        draw_bar(meter->verb, part, figures);
    else
        fprintf(stderr, "%s %s\n", meter->verb, figures);
    meter->drawn = meter->terminal;
    meter->due = now + (meter->terminal ? REDRAW : fmin(elapsed, LONGEST_SILENCE));
}

void tgen_meter_end(tgen_meter *meter) {
    if (meter->drawn)
        fputs("\r\033[K", stderr);
    meter->drawn = false;
}
