#include "info/stats.h"

#include "base/values.h"

#include <float.h>
#include <math.h>

enum { RUN = 1024 }; /* values that are summed as doubles */

tgen_stats tgen_stats_start(void) { return (tgen_stats){.min = INFINITY, .max = -INFINITY}; }

static void add_to_range(tgen_stats *stats, const double *values, size_t count) {
    double sum = 0, min = stats->min, max = stats->max;
    uint64_t nan = 0, inf = 0, zeros = 0;
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        if (!isfinite(value)) {
            ++*(isnan(value) ? &nan : &inf);
            continue;
        }
        zeros += value == 0;
        min = value < min ? value : min;
        max = value > max ? value : max;
        sum += value * (0.5 / RUN);
    }
    stats->finite += count - nan - inf;
    stats->nan += nan;
    stats->inf += inf;
    stats->zeros += zeros;
    stats->min = min;
    stats->max = max;
    stats->sum += (long double)sum * (2 * RUN);
}

static void add_to_spread(tgen_stats *stats, const double *values, size_t count) {
    double squares = 0, mean = stats->mean * stats->unit, last = stats->bins - 1;
    for (size_t i = 0; i < count; i++) {
        double value = values[i] * stats->unit;
        if (!isfinite(value))
            continue;
        squares += (value - mean) * (value - mean);
        double bin = (value - stats->first_edge) / stats->bin_width;
        stats->counts[(int)(bin > last ? last : bin > 0 ? bin : 0)]++;
    }
    stats->squares += squares;
}

void tgen_stats_add(tgen_stats *stats, const double *values, size_t count) {
    for (size_t done = 0; done < count; done += RUN)
        (stats->unit == 0 ? add_to_range : add_to_spread)(stats, values + done,
                                                          count - done < RUN ? count - done : RUN);
}

static void merge(void *in, void *in_out, int *count, MPI_Datatype *type) {
    (void)type;
    const tgen_stats *from = in;
    for (tgen_stats *to = in_out, *end = to + *count; to < end; to++, from++) {
        to->squares += from->squares;
        for (int bin = 0; bin < to->bins; bin++)
            to->counts[bin] += from->counts[bin];
        if (to->unit != 0) /* the first pass is added up already */
            continue;
        to->finite += from->finite;
        to->nan += from->nan;
        to->inf += from->inf;
        to->zeros += from->zeros;
        to->sum += from->sum;
        to->min = fmin(to->min, from->min);
        to->max = fmax(to->max, from->max);
    }
}

void tgen_stats_combine(tgen_stats *stats, size_t count, MPI_Comm comm) {
    MPI_Datatype type;
    MPI_Op op;
    MPI_Type_contiguous(sizeof *stats, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(merge, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, stats, (int)count, type, op, comm);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
}

void tgen_stats_turn(tgen_stats *stats, int bins, bool integers) {
    stats->unit = 1;
    if (stats->finite == 0)
        return;
    stats->mean = fmax(stats->min, fmin(stats->max, (double)(stats->sum / stats->finite)));
    int exponent;
    frexp(fmax(DBL_MIN, fmax(-stats->min, stats->max)), &exponent);
    stats->unit = ldexp(1, exponent > 1000 ? -1000 : -exponent);
    stats->first_edge = stats->min * stats->unit;
    if (integers) {
        double span = stats->max - stats->min + 1, width = ceil(span / bins);
        stats->bins = (int)fmin(bins, ceil(span / width));
        stats->bin_width = width * stats->unit;
    } else {
        stats->bins = stats->min < stats->max ? bins : 1;
        stats->bin_width = (stats->max * stats->unit - stats->first_edge) / stats->bins;
    }
}

double tgen_stats_deviation(const tgen_stats *stats) {
    return fmin(DBL_MAX, sqrt((double)(stats->squares / stats->finite)) / stats->unit);
}

double tgen_stats_edge(const tgen_stats *stats, int edge) {
    return fmin(DBL_MAX, (stats->first_edge + edge * stats->bin_width) / stats->unit);
}

static json_t *histogram_to_json(const tgen_stats *stats) {
    json_t *edges = json_array();
    for (int edge = 0; edge <= stats->bins; edge++)
        json_array_append_new(edges, json_real(tgen_stats_edge(stats, edge)));
    return json_pack("{so so}", "edges", edges, "counts",
                     tgen_counts_to_json(stats->counts, stats->bins));
}

json_t *tgen_stats_to_json(const tgen_stats *stats, const char *name) {
    json_t *object =
        json_pack("{ss so so so so}", "name", name, "count",
                  tgen_count_to_json(stats->finite + stats->nan + stats->inf), "nan",
                  tgen_count_to_json(stats->nan), "inf", tgen_count_to_json(stats->inf), "zeros",
                  tgen_count_to_json(stats->zeros));
    if (stats->finite > 0)
        json_object_update_new(object,
                               json_pack("{sf sf sf sf so}", "min", stats->min, "max", stats->max,
                                         "mean", stats->mean, "std", tgen_stats_deviation(stats),
                                         "histogram", histogram_to_json(stats)));
    return object;
}
