#include "compile/rope_frequencies.h"

#include "compile/double_double.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A faster column would spend the precision of its phase on whole turns. */
enum { MAX_TURNS = 1 << 16 };

static const char longest_key[] = "max_position_embeddings";
static const char original_key[] = "original_max_position_embeddings";
static const tgen_dd zero = {0, 0}, one = {1, 0};

typedef struct {
    tgen_params *dist;
    uint64_t rotary_dim, columns, length;
    tgen_dd log_base;
    double *turns;
} rope;

static tgen_dd column(const rope *table, uint64_t i) {
    return (tgen_dd){table->turns[2 * i], table->turns[2 * i + 1]};
}

static void set_column(rope *table, uint64_t i, tgen_dd turns) {
    table->turns[2 * i] = turns.hi;
    table->turns[2 * i + 1] = turns.lo;
}

/* Column i turns base^(-2i/d) radians a position. */
static void set_unscaled(rope *table) {
    tgen_dd step = tgen_dd_div(table->log_base, tgen_dd_of(-(double)table->columns));
    for (uint64_t i = 0; i < table->columns; i++) {
        tgen_dd radians = tgen_dd_exp(tgen_dd_mul(step, tgen_dd_of_count(i)));
        set_column(table, i, tgen_dd_div(radians, TGEN_DD_TWO_PI));
    }
}

static void slow_down(rope *table, uint64_t i, double factor) {
    set_column(table, i, tgen_dd_div(column(table, i), tgen_dd_of(factor)));
}

/* Keeps the share `kept` of a column's frequency, and slows the rest down by `factor`. */
static void blend(rope *table, uint64_t i, double factor, tgen_dd kept) {
    tgen_dd slowed = tgen_dd_div(tgen_dd_sub(one, kept), tgen_dd_of(factor));
    set_column(table, i, tgen_dd_mul(column(table, i), tgen_dd_add(kept, slowed)));
}

/* 0 up to x = `from`, 1 from x = `to` on, and linear between. Equal ends make a step. */
static tgen_dd ramp(tgen_dd x, tgen_dd from, tgen_dd to) {
    tgen_dd width = tgen_dd_sub(to, from);
    if (width.hi == 0)
        return tgen_dd_less(x, from) ? zero : one;
    tgen_dd t = tgen_dd_div(tgen_dd_sub(x, from), width);
    if (tgen_dd_less(t, zero))
        return zero;
    return tgen_dd_less(one, t) ? one : t;
}

static double logarithm(double x) { return tgen_dd_log(tgen_dd_of(x)).hi; }

static double read_positive(tgen_params *dist, const char *key, double fallback) {
    double value = tgen_param_real(dist, key, fallback);
    if (!(value > 0 && isfinite(value)))
        tgen_params_refuse(dist, key, "must be positive and finite, not %g", value);
    return value;
}

static double require_positive(tgen_params *dist, const char *key) {
    tgen_param_require(dist, key);
    return read_positive(dist, key, 1);
}

/* A number of positions, or 0 when the key is absent. */
static uint64_t read_positions(tgen_params *dist, const char *key) {
    return tgen_param_given(dist, key) ? (uint64_t)tgen_param_int(dist, key, 1, 1, 1LL << 53) : 0;
}

/* The length that a model was first trained at, and the factor that extends it. */
typedef struct {
    uint64_t original;
    double factor;
} extension;

static extension read_extension(tgen_params *dist, bool factor_is_optional) {
    uint64_t longest = read_positions(dist, longest_key);
    uint64_t original = read_positions(dist, original_key);
    if (!longest)
        tgen_param_require(dist, original_key);
    if (!original)
        original = longest ? longest : 1;
    if (!longest || !factor_is_optional)
        tgen_param_require(dist, "factor");
    return (extension){original, read_positive(dist, "factor", (double)longest / (double)original)};
}

/* Each type reads its keys, turns the unscaled columns into its own, and returns the attention
 * factor. After a failure the arithmetic runs on harmlessly, and its result is not used. */

static double scale_default(rope *table) {
    (void)table;
    return 1;
}

static double scale_linear(rope *table) {
    double factor = require_positive(table->dist, "factor");
    for (uint64_t i = 0; i < table->columns; i++)
        slow_down(table, i, factor);
    return 1;
}

/* Past M positions, the base grows by (1 + factor (L - M) / M)^(d / (d - 2)). */
static double scale_dynamic(rope *table) {
    double factor = require_positive(table->dist, "factor"), d = (double)table->rotary_dim;
    tgen_param_require(table->dist, longest_key);
    uint64_t longest = read_positions(table->dist, longest_key);
    if (table->rotary_dim == 2)
        tgen_params_refuse(table->dist, "type", "dynamic needs a rotary dimension above 2");
    if (table->length <= longest)
        return 1;
    tgen_dd excess =
        tgen_dd_div(tgen_dd_of_count(table->length - longest), tgen_dd_of_count(longest));
    tgen_dd growth = tgen_dd_log(tgen_dd_add(one, tgen_dd_mul(excess, tgen_dd_of(factor))));
    tgen_dd power = tgen_dd_div(tgen_dd_of(d), tgen_dd_of(d - 2));
    table->log_base = tgen_dd_add(table->log_base, tgen_dd_mul(growth, power));
    set_unscaled(table);
    return 1;
}

/* The column, not a whole number, that makes as many turns in `positions` as `key` says. */
static tgen_dd yarn_edge(const rope *table, uint64_t positions, const char *key, double fallback) {
    double turns = tgen_param_real(table->dist, key, fallback);
    turns = turns == 0 ? fallback : read_positive(table->dist, key, fallback);
    tgen_dd radians = tgen_dd_mul(TGEN_DD_TWO_PI, tgen_dd_of(turns));
    tgen_dd log_period = tgen_dd_log(tgen_dd_div(tgen_dd_of_count(positions), radians));
    return tgen_dd_div(tgen_dd_mul(log_period, tgen_dd_of_count(table->columns)), table->log_base);
}

static double yarn_attention(tgen_params *dist, double factor) {
    double gain = factor > 1 ? 0.1 * logarithm(factor) : 0;
    double over = tgen_param_real(dist, "mscale", 0);
    double under = tgen_param_real(dist, "mscale_all_dim", 0);
    double implied = over != 0 && under != 0 ? (1 + gain * over) / (1 + gain * under) : 1 + gain;
    return read_positive(dist, "attention_factor", implied);
}

static double scale_yarn(rope *table) {
    extension longer = read_extension(table->dist, true);
    if (table->log_base.hi == 0)
        tgen_params_refuse(table->dist, "base", "must not be 1 with type yarn");
    tgen_dd fast = yarn_edge(table, longer.original, "beta_fast", 32);
    tgen_dd slow = yarn_edge(table, longer.original, "beta_slow", 1);
    if (tgen_param_bool(table->dist, "truncate", true)) {
        fast = tgen_dd_floor(fast);
        slow = tgen_dd_ceil(slow);
    }
    /* The bound is d - 1 and not the last column, as in the models' own code. */
    tgen_dd bound = tgen_dd_of_count(table->rotary_dim - 1);
    fast = tgen_dd_less(fast, zero) ? zero : fast;
    slow = tgen_dd_less(bound, slow) ? bound : slow;
    if (tgen_dd_sub(slow, fast).hi == 0)
        slow = tgen_dd_add(slow, tgen_dd_of(0.001));
    for (uint64_t i = 0; i < table->columns; i++)
        blend(table, i, longer.factor, ramp(tgen_dd_of_count(i), slow, fast));
    return yarn_attention(table->dist, longer.factor);
}

static double scale_llama3(rope *table) {
    extension longer = read_extension(table->dist, false);
    double low = read_positive(table->dist, "low_freq_factor", 1);
    double high = read_positive(table->dist, "high_freq_factor", 4);
    if (high < low)
        tgen_params_refuse(table->dist, "high_freq_factor", "%g is below low_freq_factor (%g)",
                           high, low);
    for (uint64_t i = 0; i < table->columns; i++) {
        tgen_dd turns = tgen_dd_mul(column(table, i), tgen_dd_of_count(longer.original));
        blend(table, i, longer.factor, ramp(turns, tgen_dd_of(low), tgen_dd_of(high)));
    }
    return 1;
}

/* Checks a list of one factor a column, and applies it if it is `used`. */
static void read_factors(rope *table, const char *key, bool used) {
    size_t count = 0;
    tgen_number *factors = tgen_param_list(table->dist, key, &count);
    if (count != table->columns)
        tgen_params_refuse(table->dist, key,
                           "has %zu entries, but rotary dimension %" PRIu64 " needs %" PRIu64,
                           count, table->rotary_dim, table->columns);
    for (size_t i = 0; i < count && table->dist->status == TGEN_OK; i++) {
        double factor = factors[i].real;
        if (!(factor > 0 && isfinite(factor)))
            tgen_params_refuse(table->dist, key, "entry %zu must be positive and finite, not %g", i,
                               factor);
        else if (used)
            slow_down(table, i, factor);
    }
    free(factors);
}

static double scale_longrope(rope *table) {
    extension longer = read_extension(table->dist, true);
    read_factors(table, "short_factor", table->length <= longer.original);
    read_factors(table, "long_factor", table->length > longer.original);
    double gain =
        longer.factor > 1 ? logarithm(longer.factor) / logarithm((double)longer.original) : 0;
    return read_positive(table->dist, "attention_factor", sqrt(1 + gain));
}

static double scale_proportional(rope *table) {
    double factor = read_positive(table->dist, "factor", 1);
    double share = read_positive(table->dist, "partial_rotary_factor", 1);
    if (share > 1)
        tgen_params_refuse(table->dist, "partial_rotary_factor", "must be at most 1, not %g",
                           share);
    double turning = floor(share * (double)table->columns);
    for (uint64_t i = 0; i < table->columns; i++) {
        if ((double)i < turning)
            slow_down(table, i, factor);
        else
            set_column(table, i, zero);
    }
    return 1;
}

double tgen_rope_frequencies(tgen_params *dist, uint64_t rotary_dim, uint64_t length,
                             double *turns) {
    static const char *const names[] = {"default", "linear",   "dynamic",      "yarn",
                                        "llama3",  "longrope", "proportional", NULL};
    static double (*const scale[])(rope *) = {scale_default,     scale_linear, scale_dynamic,
                                              scale_yarn,        scale_llama3, scale_longrope,
                                              scale_proportional};
    tgen_dd log_base = tgen_dd_log(tgen_dd_of(read_positive(dist, "base", 10000)));
    rope table = {dist, rotary_dim, rotary_dim / 2, length, log_base, turns};
    set_unscaled(&table);
    double attention_factor = scale[tgen_param_word(dist, "type", names, 0)](&table);
    for (uint64_t i = 0; i < table.columns; i++) {
        if (!(turns[2 * i] <= MAX_TURNS))
            tgen_params_refuse(dist, NULL,
                               "these settings give column %" PRIu64
                               " a frequency that is undefined or above %d turns a position",
                               i, MAX_TURNS);
        if (dist->status != TGEN_OK)
            set_column(&table, i, zero);
    }
    return dist->status == TGEN_OK ? attention_factor : 1;
}
