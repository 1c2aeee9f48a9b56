/* Comparisons. Each is the set of outcomes for which it holds. */
#include "forms.h"

#include <cmath>

using std::string;

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, ANY = 15 };

static const std::map<string, int> conditions = {
    {"lt", LESS},           {"eq", EQUAL},          {"le", LESS | EQUAL},    {"gt", GREATER},
    {"lg", LESS | GREATER}, {"ne", LESS | GREATER}, {"ge", GREATER | EQUAL}, {"u", UNORDERED},
    {"o", ANY - UNORDERED}};

/* v_cmpx also leaves only the lanes for which it holds active. */
template <typename Function> static void add_vector(Table &t, const string &name, Function f) {
    for (bool narrows : {false, true})
        t[(narrows ? "v_cmpx_" : "v_cmp_") + name] = [=](Wave &wave, const Instruction &i) {
            u64 truths = mask_of(wave, apply_to_lanes(f, wave, i));
            wave.set_mask(i.flags.number, truths);
            if (narrows)
                wave.set_mask(EXEC, truths);
        };
}

template <typename Function> static Handler into_scc(Function f) {
    return [f](Wave &wave, const Instruction &i) { wave.scc = apply_once(f, wave, i); };
}

template <typename T> static void add_condition(Table &t, const string &name, int outcomes) {
    auto holds = [outcomes](T a, T b) {
        int outcome = (a < b) * LESS | (a == b) * EQUAL | (a > b) * GREATER;
        return (outcomes & (outcome ? outcome : UNORDERED)) != 0;
    };
    add_vector(t, name, holds);
    t["s_cmp_" + name] = into_scc(holds);
    using Short = std::conditional_t<std::is_signed_v<T>, i16, u16>;
    t["s_cmpk_" + name] = into_scc([holds](T a, Short b) { return holds(a, b); });
}

template <typename T> static void add_type(Table &t, const string &type) {
    for (const auto &[name, outcomes] : conditions) {
        add_condition<T>(t, name + "_" + type, outcomes);
        if (is_real<T>)
            add_condition<T>(t, "n" + name + "_" + type, ANY - outcomes);
    }
}

/* The number of the bit that stands for x's class. */
template <typename T> static int class_of(T x) {
    bool minus = std::signbit(x);
    switch (std::fpclassify(x)) {
    case FP_NAN: return as<u64>(x) >> (std::numeric_limits<T>::digits - 2) & 1;
    case FP_INFINITE: return minus ? 2 : 9;
    case FP_NORMAL: return minus ? 3 : 8;
    case FP_SUBNORMAL: return minus ? 4 : 7;
    default: return minus ? 5 : 6;
    }
}

void add_comparisons(Table &table) {
    add_type<u16>(table, "u16");
    add_type<i16>(table, "i16");
    add_type<u32>(table, "u32");
    add_type<i32>(table, "i32");
    add_type<u64>(table, "u64");
    add_type<i64>(table, "i64");
    add_type<f16>(table, "f16");
    add_type<f32>(table, "f32");
    add_type<f64>(table, "f64");
    add_vector(table, "class_f32", [](f32 a, u32 b) { return (b >> class_of(a) & 1) != 0; });
    add_vector(table, "class_f64", [](f64 a, u32 b) { return (b >> class_of(a) & 1) != 0; });
}
