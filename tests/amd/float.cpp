/* Floats: rounding to nearest, with subnormals. The hardware's logarithm, exponential, sine and
 * cosine are left out on purpose: they are approximate, so no kernel may use them. */
#include "forms.h"

#include <cmath>
#include <limits>

using std::string;

/* gfx12's scalar unit has floats too. */
template <typename Function> static void add_both(Table &t, const string &name, Function f) {
    t["v_" + name] = vector(f);
    t["s_" + name] = t["v_s_" + name] = scalar(f);
}

/* A number wins over a NaN, and -0 is less than 0. */
template <typename T> static T greater(T a, T b) {
    return a != a ? b : b != b || a > b || (a == b && std::signbit((f64)b)) ? a : b;
}

template <typename T> static T lesser(T a, T b) { return -greater<T>(-a, -b); }

/* A NaN wins. */
template <typename T> static T maximum(T a, T b) { return a != a ? a : b != b ? b : greater(a, b); }
template <typename T> static T minimum(T a, T b) { return -maximum<T>(-a, -b); }

static f32 median(f32 a, f32 b, f32 c) {
    if (a != a || b != b || c != c)
        return lesser(lesser(a, b), c);
    return greater(lesser(a, b), lesser(greater(a, b), c));
}

static f32 flushed(f32 x) { return std::fabs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x; }

template <typename Integer> static Integer truncated(f64 x) {
    using Limits = std::numeric_limits<Integer>;
    return x != x ? 0 : (Integer)lesser<f64>(greater<f64>(x, Limits::min()), Limits::max());
}

/* The reciprocal and the root are only first guesses. These err either way, by turns, so a kernel
 * that does not refine them gives wrong bytes. */
static bool errs_upward(f64 x) { return as<u64>(x) * UINT64_C(0x9e3779b97f4a7c15) >> 63; }

static f32 guess_f32(f64 exact) {
    f32 nearest = (f32)exact;
    bool up = errs_upward(exact), moves = up ? nearest < exact : nearest > exact;
    return flushed(moves ? std::nextafter(nearest, up ? INFINITY : -INFINITY) : nearest);
}

static f64 guess_f64(f64 exact) { return exact * (errs_upward(exact) ? 1 + 0x1p-26 : 1 - 0x1p-26); }

/* A division's three helpers, after the ISA guide's pseudocode. The first scales an operand so
 * that nothing in between is subnormal, and flags the lanes whose quotient must be scaled back. */
template <typename T> struct Division {
    using Limits = std::numeric_limits<T>;
    static constexpr bool single = sizeof(T) == 4;
    static constexpr T factor = single ? 0x1p64 : 0x1p128;

    static int exponent(T x) { return as<u64>(std::fabs(x)) >> (Limits::digits - 1); }

    static T scaled(T x, T divisor, T dividend, bool *flag) {
        long double least = Limits::min() * std::fabs((long double)divisor);
        bool tiny_quotient = std::fabs(dividend)<least, tiny_inverse = least> 1;
        bool huge_quotient = exponent(dividend) - exponent(divisor) >= (single ? 96 : 768);
        *flag = false;
        if (dividend == 0 || divisor == 0)
            return NAN;
        *flag = huge_quotient || (exponent(divisor) > 0 && tiny_quotient);
        if (huge_quotient)
            return x == divisor ? x * factor : x;
        if (exponent(divisor) == 0)
            return x * factor;
        if (tiny_inverse)
            return !tiny_quotient || x == divisor ? x / factor : x;
        if (tiny_quotient)
            return x == dividend ? x * factor : x;
        return exponent(dividend) <= (single ? 23 : 53) ? x * factor : x;
    }

    static void scale(Wave &wave, const Instruction &instruction) {
        const std::vector<Operand> &sources = instruction.sources;
        Lanes<T> x(wave, sources.at(0)), divisor(wave, sources.at(1)), top(wave, sources.at(2));
        Lanes<bool> flags;
        for (int k = 0; k < wave.lanes; k++)
            x.at[k] = scaled(x.at[k], divisor.at[k], top.at[k], &flags.at[k]);
        x.write(wave, instruction.result);
        wave.set_mask(instruction.flags.number, mask_of(wave, flags));
    }

    static void last_step(Wave &wave, const Instruction &instruction) {
        const std::vector<Operand> &sources = instruction.sources;
        Lanes<T> a(wave, sources.at(0)), b(wave, sources.at(1)), c(wave, sources.at(2));
        for (int k = 0; k < wave.lanes; k++)
            if (wave.mask(VCC) >> k & 1)
                a.at[k] = (T)(((__float128)a.at[k] * b.at[k] + c.at[k]) *
                              (std::fabs(c.at[k]) >= 2 ? factor : 1 / factor));
            else
                a.at[k] = std::fma(a.at[k], b.at[k], c.at[k]);
        a.write(wave, instruction.result);
    }

    static T fixed(T quotient, T divisor, T dividend) {
        if (!std::isfinite(dividend) || !std::isfinite(divisor) || dividend == 0 || divisor == 0)
            return dividend / divisor;
        bool vanishes = exponent(dividend) - exponent(divisor) < (single ? -150 : -1075);
        T size = vanishes ? 0 : std::isfinite(quotient) ? std::fabs(quotient) : INFINITY;
        return std::signbit(dividend) != std::signbit(divisor) ? -size : size;
    }
};

template <typename T> static void add_arithmetic(Table &t, const string &type) {
    add_both(t, "add_" + type, [](T a, T b) { return (T)(a + b); });
    add_both(t, "sub_" + type, [](T a, T b) { return (T)(a - b); });
    add_both(t, "mul_" + type, [](T a, T b) { return (T)(a * b); });
    add_both(t, "min_" + type, [](T a, T b) { return lesser(a, b); });
    add_both(t, "max_" + type, [](T a, T b) { return greater(a, b); });
    add_both(t, "minimum_" + type, [](T a, T b) { return minimum(a, b); });
    add_both(t, "maximum_" + type, [](T a, T b) { return maximum(a, b); });
    t["v_subrev_" + type] = vector([](T a, T b) { return (T)(b - a); });
}

template <typename T> static void add_wide(Table &t, const string &type) {
    for (const char *name : {"fma_", "fmac_"})
        add_both(t, name + type, [](T a, T b, T c) { return std::fma(a, b, c); });
    add_both(t, "floor_" + type, [](T a) { return std::floor(a); });
    add_both(t, "ceil_" + type, [](T a) { return std::ceil(a); });
    add_both(t, "trunc_" + type, [](T a) { return std::trunc(a); });
    add_both(t, "rndne_" + type, [](T a) { return std::nearbyint(a); });
    add_both(t, "cvt_" + type + "_u32", [](u32 a) { return (T)a; });
    add_both(t, "cvt_" + type + "_i32", [](i32 a) { return (T)a; });
    add_both(t, "cvt_u32_" + type, [](T a) { return truncated<u32>(a); });
    add_both(t, "cvt_i32_" + type, [](T a) { return truncated<i32>(a); });
    t["v_fract_" + type] =
        vector([](T a) { return minimum<T>(a - std::floor(a), std::nextafter((T)1, (T)0)); });
    t["v_ldexp_" + type] = vector([](T a, i32 b) { return std::ldexp(a, b); });
    t["v_frexp_exp_i32_" + type] =
        vector([](T a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
    t["v_frexp_mant_" + type] = vector([](T a) {
        int exponent;
        return std::frexp(a, &exponent);
    });
    t["v_div_scale_" + type] = Division<T>::scale;
    t["v_div_fmas_" + type] = Division<T>::last_step;
    t["v_div_fixup_" + type] = vector([](T a, T b, T c) { return Division<T>::fixed(a, b, c); });
}

static void add_single(Table &t) {
    t["v_min3_f32"] = vector([](f32 a, f32 b, f32 c) { return lesser(lesser(a, b), c); });
    t["v_max3_f32"] = vector([](f32 a, f32 b, f32 c) { return greater(greater(a, b), c); });
    t["v_minmax_f32"] = vector([](f32 a, f32 b, f32 c) { return greater(lesser(a, b), c); });
    t["v_maxmin_f32"] = vector([](f32 a, f32 b, f32 c) { return lesser(greater(a, b), c); });
    t["v_minimum3_f32"] = vector([](f32 a, f32 b, f32 c) { return minimum(minimum(a, b), c); });
    t["v_maximum3_f32"] = vector([](f32 a, f32 b, f32 c) { return maximum(maximum(a, b), c); });
    t["v_med3_f32"] = vector([](f32 a, f32 b, f32 c) { return median(a, b, c); });
    t["v_mad_f32"] = t["v_mac_f32"] = vector(
        [](f32 a, f32 b, f32 c) { return flushed(flushed(flushed(a) * flushed(b)) + flushed(c)); });
}

static void add_guesses(Table &t) {
    add_both(t, "rcp_f32", [](f32 a) { return guess_f32(1 / (f64)flushed(a)); });
    add_both(t, "sqrt_f32", [](f32 a) { return guess_f32(std::sqrt((f64)flushed(a))); });
    add_both(t, "rsq_f32", [](f32 a) { return guess_f32(1 / std::sqrt((f64)flushed(a))); });
    t["v_rcp_f64"] = vector([](f64 a) { return guess_f64(1 / a); });
    t["v_rsq_f64"] = vector([](f64 a) { return guess_f64(1 / std::sqrt(a)); });
}

struct Float8 {
    int mantissa_bits, bias;
    u32 most, overflow, nan; /* codes */

    u32 encode(f32 x) const {
        if (x != x)
            return nan;
        int exponent = std::max(std::ilogb(std::fmin(std::fabs(x), 0x1p20f)), 1 - bias);
        f32 steps = std::ldexp(std::fmin(std::fabs(x), 0x1p20f), mantissa_bits - exponent);
        u32 code = ((exponent + bias - 1) << mantissa_bits) + (u32)std::nearbyint(steps);
        bool unsigned_zero = nan == 0x80 && code == 0;
        return (code > most ? overflow : code) | (std::signbit(x) && !unsigned_zero ? 0x80 : 0);
    }
};

static void add_float8(Table &t, const string &name, Float8 type) {
    t["v_cvt_pk_" + name + "_f32"] =
        vector([type](f32 a, f32 b) { return (u16)(type.encode(a) | type.encode(b) << 8); });
}

static u32 bf16_of(f32 x) {
    u32 bits = as<u32>(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void add_conversions(Table &t) {
    t["v_cvt_f32_f64"] = vector([](f64 a) { return (f32)a; });
    t["v_cvt_f64_f32"] = vector([](f32 a) { return (f64)a; });
    add_both(t, "cvt_f16_f32", [](f32 a) { return (f16)a; });
    add_both(t, "cvt_f32_f16", [](f16 a) { return (f32)a; });
    for (int k = 0; k < 4; k++)
        t["v_cvt_f32_ubyte" + std::to_string(k)] =
            vector([k](u32 a) { return (f32)(a >> 8 * k & 255); });
    t["v_pack_b32_f16"] = vector([](f16 a, f16 b) { return as<u32>(a) | as<u32>(b) << 16; });
    t["v_cvt_pk_f16_f32"] =
        vector([](f32 a, f32 b) { return as<u32>((f16)a) | as<u32>((f16)b) << 16; });
    t["v_cvt_pk_bf16_f32"] = vector([](f32 a, f32 b) { return bf16_of(a) | bf16_of(b) << 16; });
    add_float8(t, "fp8", {3, 7, 0x7e, 0x7f, 0x7f});
    add_float8(t, "bf8", {2, 15, 0x7b, 0x7c, 0x7f});
    add_float8(t, "fp8fnuz", {3, 8, 0x7f, 0x80, 0x80});
    add_float8(t, "bf8fnuz", {2, 16, 0x7f, 0x80, 0x80});
}

void add_float_instructions(Table &table) {
    add_arithmetic<f16>(table, "f16");
    add_arithmetic<f32>(table, "f32");
    add_arithmetic<f64>(table, "f64");
    add_wide<f32>(table, "f32");
    add_wide<f64>(table, "f64");
    add_single(table);
    add_guesses(table);
    add_conversions(table);
}
