#include "compile/double_double.h"

#include <math.h>

static const tgen_dd ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
static const tgen_dd one = {1, 0};

/* The rounded sum and its exact error. */
static tgen_dd two_sum(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return (tgen_dd){sum, (a - (sum - b_part)) + (b - b_part)};
}

static tgen_dd negate(tgen_dd x) { return (tgen_dd){-x.hi, -x.lo}; }
static tgen_dd scale(tgen_dd x, int power) {
    return (tgen_dd){ldexp(x.hi, power), ldexp(x.lo, power)};
}

tgen_dd tgen_dd_of_count(uint64_t n) {
    return two_sum((double)(n >> 32) * 0x1p32, (double)(uint32_t)n);
}

tgen_dd tgen_dd_add(tgen_dd a, tgen_dd b) {
    tgen_dd high = two_sum(a.hi, b.hi), low = two_sum(a.lo, b.lo);
    high = two_sum(high.hi, high.lo + low.hi);
    return two_sum(high.hi, high.lo + low.lo);
}

tgen_dd tgen_dd_sub(tgen_dd a, tgen_dd b) { return tgen_dd_add(a, negate(b)); }

tgen_dd tgen_dd_mul(tgen_dd a, tgen_dd b) {
    double product = a.hi * b.hi;
    return two_sum(product, fma(a.hi, b.hi, -product) + fma(a.hi, b.lo, a.lo * b.hi));
}

/* Long division, one double at a time. */
tgen_dd tgen_dd_div(tgen_dd a, tgen_dd b) {
    tgen_dd quotient = {0, 0};
    for (int step = 0; step < 3; step++) {
        tgen_dd digit = tgen_dd_of(a.hi / b.hi);
        quotient = tgen_dd_add(quotient, digit);
        a = tgen_dd_sub(a, tgen_dd_mul(b, digit));
    }
    return quotient;
}

bool tgen_dd_less(tgen_dd a, tgen_dd b) { return a.hi < b.hi || (a.hi == b.hi && a.lo < b.lo); }

tgen_dd tgen_dd_floor(tgen_dd x) {
    double whole = floor(x.hi);
    return two_sum(whole, whole == x.hi ? floor(x.lo) : 0);
}

tgen_dd tgen_dd_ceil(tgen_dd x) { return negate(tgen_dd_floor(negate(x))); }

/* e^x = 2^k e^r with |r| <= (ln 2)/2, where Taylor's 25th term is below 1e-36. */
tgen_dd tgen_dd_exp(tgen_dd x) {
    if (!(fabs(x.hi) < 746))
        return tgen_dd_of(x.hi < 0 ? 0 : x.hi * INFINITY);
    double k = floor(x.hi / ln2.hi + 0.5);
    tgen_dd r = tgen_dd_sub(x, tgen_dd_mul(ln2, tgen_dd_of(k))), sum = one;
    for (int n = 24; n > 0; n--)
        sum = tgen_dd_add(one, tgen_dd_div(tgen_dd_mul(sum, r), tgen_dd_of(n)));
    return scale(sum, (int)k);
}

/* x = 2^k m with m near 1, and ln m = 2 (z + z^3/3 + ...) for z = (m - 1)/(m + 1), |z| < 0.18. */
tgen_dd tgen_dd_log(tgen_dd x) {
    if (!(x.hi > 0 && isfinite(x.hi)))
        return tgen_dd_of(NAN);
    int k = 0;
    if (frexp(x.hi, &k) < 0.7)
        k--;
    tgen_dd m = scale(x, -k), z = tgen_dd_div(tgen_dd_sub(m, one), tgen_dd_add(m, one));
    tgen_dd square = tgen_dd_mul(z, z), sum = {0, 0};
    for (int n = 45; n > 0; n -= 2)
        sum = tgen_dd_add(tgen_dd_mul(sum, square), tgen_dd_div(tgen_dd_of(2), tgen_dd_of(n)));
    return tgen_dd_add(tgen_dd_mul(ln2, tgen_dd_of(k)), tgen_dd_mul(z, sum));
}
