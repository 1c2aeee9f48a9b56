/* Numbers of about 106 bits, as unevaluated sums of two doubles.
 *
 * Only correctly rounded operations are used, so every platform gives the same bits. The four
 * operations are good to 1e-31 of the result. An overflow gives inf or NaN in `hi`. */
#ifndef TGEN_COMPILE_DOUBLE_DOUBLE_H
#define TGEN_COMPILE_DOUBLE_DOUBLE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    double hi, lo; /* `hi` is the sum, rounded */
} tgen_dd;

#define TGEN_DD_TWO_PI ((tgen_dd){0x1.921fb54442d18p+2, 0x1.1a62633145c07p-52})

static inline tgen_dd tgen_dd_of(double x) { return (tgen_dd){x, 0}; }
tgen_dd tgen_dd_of_count(uint64_t n); /* exact */

tgen_dd tgen_dd_add(tgen_dd a, tgen_dd b);
tgen_dd tgen_dd_sub(tgen_dd a, tgen_dd b);
tgen_dd tgen_dd_mul(tgen_dd a, tgen_dd b);
tgen_dd tgen_dd_div(tgen_dd a, tgen_dd b);

bool tgen_dd_less(tgen_dd a, tgen_dd b);
tgen_dd tgen_dd_floor(tgen_dd x);
tgen_dd tgen_dd_ceil(tgen_dd x);

/* Relative error below 1e-31 * (1 + |x|), while the result is above 1e-290. */
tgen_dd tgen_dd_exp(tgen_dd x);

/* Absolute error below 1e-31 * (1 + |log x|). NaN unless x is positive and finite. */
tgen_dd tgen_dd_log(tgen_dd x);

#endif
