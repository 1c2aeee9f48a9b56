/* Statistics of a stream of values, in two passes: the first finds their range and mean, and the
 * second their deviation and histogram. All but the counts are of the finite values. */
#ifndef TGEN_INFO_STATS_H
#define TGEN_INFO_STATS_H

#include <jansson.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum { TGEN_MAX_BINS = 64 };

typedef struct {
    uint64_t finite, nan, inf, zeros;
    double min, max;
    long double sum;

    /* Set by tgen_stats_turn. Values are multiplied by `unit`, so that no f64 overflows. */
    double unit, mean, first_edge, bin_width;
    int bins;
    long double squares;
    uint64_t counts[TGEN_MAX_BINS];
} tgen_stats;

tgen_stats tgen_stats_start(void);

/* Takes values of the first pass or, after tgen_stats_turn, of the second. */
void tgen_stats_add(tgen_stats *stats, const double *values, size_t count);

/* Collective, at the end of each pass: adds up what the ranks found. */
void tgen_stats_combine(tgen_stats *stats, size_t count, MPI_Comm comm);

/* Starts the second pass, with at most `bins` bins. Those of integers hold equally many of them. */
void tgen_stats_turn(tgen_stats *stats, int bins, bool integers);

double tgen_stats_deviation(const tgen_stats *stats);
double tgen_stats_edge(const tgen_stats *stats, int edge); /* from 0 to `bins` */

/* NULL when memory runs out. */
json_t *tgen_stats_to_json(const tgen_stats *stats, const char *name);

#endif
