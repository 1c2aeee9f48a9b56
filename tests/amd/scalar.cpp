/* The scalar unit: a wave's control flow, and integers that all its lanes share. */
#include "forms.h"

#include <algorithm>

using std::string;

/* SCC says whether the result is not zero. */
template <typename Function> static Handler tested(Function f) {
    return [f](Wave &wave, const Instruction &instruction) {
        auto result = apply_once(f, wave, instruction);
        write_scalar(wave, instruction.result, result, sizeof result);
        wave.scc = result != 0;
    };
}

/* `f` takes SCC too, and gives the exact result. SCC says whether that did not fit. */
template <typename T, typename Function> static Handler carrying(Function f) {
    return [f](Wave &wave, const Instruction &instruction) {
        i64 exact = f((i64)scalar_of<T>(wave, instruction.sources.at(0)),
                      (i64)scalar_of<T>(wave, instruction.sources.at(1)), wave.scc);
        write_scalar(wave, instruction.result, exact, 4);
        wave.scc = exact != (T)exact;
    };
}

/* SCC says whether the first source was chosen. */
template <typename T, typename Prefers> static Handler choosing(Prefers prefers) {
    return [prefers](Wave &wave, const Instruction &instruction) {
        T a = scalar_of<T>(wave, instruction.sources.at(0));
        T b = scalar_of<T>(wave, instruction.sources.at(1));
        wave.scc = prefers(a, b);
        write_scalar(wave, instruction.result, wave.scc ? a : b, 4);
    };
}

template <typename Condition> static Handler branch(Condition taken) {
    return [taken](Wave &wave, const Instruction &instruction) {
        if (taken(wave))
            wave.pc += 4 * (i16)instruction.sources.at(0).integer;
    };
}

static void add_control(Table &t) {
    t["s_nop"] = [](Wave &, const Instruction &) {};
    t["s_barrier"] = [](Wave &wave, const Instruction &) { wave.waiting = true; };
    t["s_endpgm"] = [](Wave &wave, const Instruction &) { wave.waiting = wave.ended = true; };
    t["s_branch"] = branch([](const Wave &) { return true; });
    t["s_cbranch_scc0"] = branch([](const Wave &wave) { return !wave.scc; });
    t["s_cbranch_scc1"] = branch([](const Wave &wave) { return wave.scc; });
    t["s_cbranch_vccz"] = branch([](const Wave &wave) { return wave.mask(VCC) == 0; });
    t["s_cbranch_vccnz"] = branch([](const Wave &wave) { return wave.mask(VCC) != 0; });
    t["s_cbranch_execz"] = branch([](const Wave &wave) { return wave.mask(EXEC) == 0; });
    t["s_cbranch_execnz"] = branch([](const Wave &wave) { return wave.mask(EXEC) != 0; });
    t["s_getpc_b64"] = [](Wave &wave, const Instruction &instruction) {
        write_scalar(wave, instruction.result, wave.pc, 8);
    };
    t["s_setpc_b64"] = [](Wave &wave, const Instruction &instruction) {
        wave.pc = scalar_of<u64>(wave, instruction.sources.at(0));
    };
}

/* An operation on bits, and its form that saves EXEC and then applies to it. */
template <typename T, typename Function>
static void add_logic(Table &t, const string &name, Function f) {
    string width = "_b" + std::to_string(8 * sizeof(T));
    t["s_" + name + width] = tested([f](T a, T b) { return (T)f(a, b); });
    t["s_" + name + "_saveexec" + width] = [f](Wave &wave, const Instruction &instruction) {
        T before = (T)wave.mask(EXEC);
        T after = f(scalar_of<T>(wave, instruction.sources.at(0)), before);
        write_scalar(wave, instruction.result, before, sizeof(T));
        wave.set_mask(EXEC, after);
        wave.scc = after != 0;
    };
}

/* `where` has the field's offset in its low half, and its width in the high. */
template <typename T> static T extract(T x, u32 where) {
    constexpr u32 bits = 8 * sizeof(T);
    u32 offset = where % bits, width = std::min(where >> 16 & 127, bits - offset);
    return width ? (T)((u64)x << (bits - offset - width)) >> (bits - width) : 0;
}

template <typename T> static u32 leading_zeros(T x) {
    return x ? __builtin_clzll(x) - (64 - 8 * sizeof(T)) : UINT32_MAX;
}

template <typename T> static T reversed(T x) {
    T result = 0;
    for (size_t k = 0; k < 8 * sizeof(T); k++, x >>= 1)
        result = result << 1 | (x & 1);
    return result;
}

template <typename T> static void add_bits(Table &t) {
    using Signed = std::make_signed_t<T>;
    constexpr u32 bits = 8 * sizeof(T);
    const string n = std::to_string(bits);
    add_logic<T>(t, "and", [](T a, T b) { return a & b; });
    add_logic<T>(t, "or", [](T a, T b) { return a | b; });
    add_logic<T>(t, "xor", [](T a, T b) { return a ^ b; });
    add_logic<T>(t, "andn2", [](T a, T b) { return a & ~b; });
    add_logic<T>(t, "orn2", [](T a, T b) { return a | ~b; });
    add_logic<T>(t, "nand", [](T a, T b) { return ~(a & b); });
    add_logic<T>(t, "nor", [](T a, T b) { return ~(a | b); });
    add_logic<T>(t, "xnor", [](T a, T b) { return ~(a ^ b); });
    t["s_mov_b" + n] = scalar([](T a) { return a; });
    t["s_not_b" + n] = tested([](T a) { return ~a; });
    t["s_brev_b" + n] = scalar([](T a) { return reversed(a); });
    t["s_lshl_b" + n] = tested([](T a, u32 b) { return a << b % bits; });
    t["s_lshr_b" + n] = tested([](T a, u32 b) { return a >> b % bits; });
    t["s_ashr_i" + n] = tested([](Signed a, u32 b) { return a >> b % bits; });
    t["s_bfe_u" + n] = tested([](T a, u32 b) { return extract(a, b); });
    t["s_bfe_i" + n] = tested([](Signed a, u32 b) { return extract(a, b); });
    t["s_bfm_b" + n] = scalar([](u32 a, u32 b) { return (((T)1 << a % bits) - 1) << b % bits; });
    t["s_bcnt1_i32_b" + n] = tested([](T a) { return __builtin_popcountll(a); });
    t["s_ff1_i32_b" + n] = scalar([](T a) { return __builtin_ffsll(a) - 1; });
    t["s_flbit_i32_b" + n] = scalar([](T a) { return leading_zeros(a); });
    t["s_bitset0_b" + n] = scalar([](u32 a, T d) { return d & ~((T)1 << a % bits); });
    t["s_bitset1_b" + n] = scalar([](u32 a, T d) { return d | (T)1 << a % bits; });
    t["s_cselect_b" + n] = t["s_cmov_b" + n] = [](Wave &wave, const Instruction &instruction) {
        T chosen = scalar_of<T>(wave, instruction.sources.at(wave.scc ? 0 : 1));
        write_scalar(wave, instruction.result, chosen, sizeof(T));
    };
    for (u32 wanted : {0, 1})
        t["s_bitcmp" + std::to_string(wanted) + "_b" + n] = [=](Wave &wave, const Instruction &i) {
            wave.scc = apply_once([](T a, u32 b) { return a >> b % bits & 1; }, wave, i) == wanted;
        };
}

static void add_arithmetic(Table &t) {
    t["s_add_u32"] = carrying<u32>([](i64 a, i64 b, bool) { return a + b; });
    t["s_addc_u32"] = carrying<u32>([](i64 a, i64 b, bool carry) { return a + b + carry; });
    t["s_sub_u32"] = carrying<u32>([](i64 a, i64 b, bool) { return a - b; });
    t["s_subb_u32"] = carrying<u32>([](i64 a, i64 b, bool borrow) { return a - b - borrow; });
    t["s_add_i32"] = carrying<i32>([](i64 a, i64 b, bool) { return a + b; });
    t["s_sub_i32"] = carrying<i32>([](i64 a, i64 b, bool) { return a - b; });
    t["s_addk_i32"] = carrying<i32>([](i64 a, i64 d, bool) { return (i16)a + d; });
    for (int by = 1; by <= 4; by++)
        t["s_lshl" + std::to_string(by) + "_add_u32"] =
            carrying<u32>([by](i64 a, i64 b, bool) { return (a << by) + b; });
    t["s_min_u32"] = choosing<u32>(std::less<>());
    t["s_min_i32"] = choosing<i32>(std::less<>());
    t["s_max_u32"] = choosing<u32>(std::greater<>());
    t["s_max_i32"] = choosing<i32>(std::greater<>());
    t["s_abs_i32"] = tested([](i32 a) { return a < 0 ? 0 - (u32)a : (u32)a; });
    t["s_movk_i32"] = t["s_sext_i32_i16"] = scalar([](i16 a) { return (i32)a; });
    t["s_sext_i32_i8"] = scalar([](u32 a) { return (i32)(int8_t)a; });
    t["s_flbit_i32"] = scalar([](i32 a) { return leading_zeros((u32)(a < 0 ? ~a : a)); });
    t["s_mul_i32"] = scalar([](u32 a, u32 b) { return a * b; });
    t["s_mulk_i32"] = scalar([](i16 a, u32 d) { return (u32)a * d; });
    t["s_mul_hi_u32"] = scalar([](u32 a, u32 b) { return (u32)((u64)a * b >> 32); });
    t["s_mul_hi_i32"] = scalar([](i32 a, i32 b) { return (i32)((i64)a * b >> 32); });
    t["s_add_u64"] = scalar([](u64 a, u64 b) { return a + b; });
    t["s_sub_u64"] = scalar([](u64 a, u64 b) { return a - b; });
    t["s_mul_u64"] = scalar([](u64 a, u64 b) { return a * b; });
    t["s_pack_ll_b32_b16"] = scalar([](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
    t["s_pack_lh_b32_b16"] = scalar([](u32 a, u32 b) { return (a & 0xffff) | b >> 16 << 16; });
    t["s_pack_hl_b32_b16"] = scalar([](u32 a, u32 b) { return a >> 16 | b << 16; });
    t["s_pack_hh_b32_b16"] = scalar([](u32 a, u32 b) { return a >> 16 | b >> 16 << 16; });
}

void add_scalar_instructions(Table &table) {
    add_control(table);
    add_bits<u32>(table);
    add_bits<u64>(table);
    add_arithmetic(table);
    table["v_bfrev_b32"] = vector([](u32 a) { return reversed(a); });
    table["v_ffbh_u32"] = vector([](u32 a) { return leading_zeros(a); });
    table["v_ffbh_i32"] = vector([](i32 a) { return leading_zeros((u32)(a < 0 ? ~a : a)); });
}
