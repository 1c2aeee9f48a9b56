/* The vector unit's integers and bits, and moves between lanes. */
#include "forms.h"

#include <algorithm>
#include <limits>

using std::string, std::min, std::max;

static i32 extend(u32 x, u32 bits) { return bits ? (i32)(x << (32 - bits)) >> (32 - bits) : 0; }
static u64 low_24(u32 x) { return x & 0xffffff; }
static i64 signed_24(u32 x) { return extend(x, 24); }
static u64 pair(u32 high, u32 low) { return (u64)high << 32 | low; }

static u64 mask_in(const Wave &wave, const Operand &operand) {
    return wave.lanes == 64 ? scalar_of<u64>(wave, operand) : scalar_of<u32>(wave, operand);
}

/* `f` gives the exact result, whose bit 32 is the carry or the borrow. */
template <typename Function> static Handler carrying(Function f) {
    return [f](Wave &wave, const Instruction &instruction) {
        if (instruction.clamps)
            stop("this instruction's clamp is not modelled");
        Lanes<u32> a(wave, instruction.sources.at(0)), b(wave, instruction.sources.at(1));
        u64 in = instruction.sources.size() > 2 ? mask_in(wave, instruction.sources[2]) : 0;
        Lanes<bool> out;
        for (int k = 0; k < wave.lanes; k++) {
            u64 exact = f((u64)a.at[k], (u64)b.at[k], in >> k & 1);
            a.at[k] = (u32)exact;
            out.at[k] = exact >> 32 & 1;
        }
        a.write(wave, instruction.result);
        wave.set_mask(instruction.flags.number, mask_of(wave, out));
    };
}

template <typename Narrow, typename Wide>
static void multiply_wide(Wave &wave, const Instruction &instruction) {
    Lanes<Narrow> a(wave, instruction.sources.at(0)), b(wave, instruction.sources.at(1));
    Lanes<Wide> c(wave, instruction.sources.at(2));
    Lanes<bool> out;
    for (int k = 0; k < wave.lanes; k++) {
        __int128 exact = (__int128)((Wide)a.at[k] * b.at[k]) + c.at[k];
        c.at[k] = (Wide)exact;
        out.at[k] = exact >> 64 & 1;
    }
    c.write(wave, instruction.result);
    wave.set_mask(instruction.flags.number, mask_of(wave, out));
}

template <typename T> static void select_by_mask(Wave &wave, const Instruction &instruction) {
    Lanes<T> a(wave, instruction.sources.at(0)), b(wave, instruction.sources.at(1));
    u64 second = mask_in(wave, instruction.sources.at(2));
    for (int k = 0; k < MOST_LANES; k++)
        a.at[k] ^= (a.at[k] ^ b.at[k]) & (T)(0 - (second >> k & 1));
    a.write(wave, instruction.result);
}

template <typename T> static void truth_table(Wave &wave, const Instruction &instruction) {
    u32 truths = instruction.setting("bitop3");
    auto f = [truths](T a, T b, T c) {
        T result = 0;
#pragma GCC unroll 8
        for (int row = 0; row < 8; row++)
            result |= (T)(0 - (truths >> row & 1)) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) &
                      (row & 1 ? c : ~c);
        return result;
    };
    apply_to_lanes(f, wave, instruction).write(wave, instruction.result);
}

/* Each byte of `how` picks a byte of the pair, or spreads a sign, or is all zeros or ones. */
static u32 permute_bytes(u64 bytes, u32 how) {
    u32 result = 0;
    for (int k = 0; k < 32; k += 8) {
        u32 pick = how >> k & 255;
        u32 byte = pick < 8    ? (u32)(bytes >> 8 * pick)
                   : pick < 12 ? 0 - (u32)(bytes >> (16 * (pick - 8) + 15) & 1)
                               : 0 - (u32)(pick > 12);
        result |= (byte & 255) << k;
    }
    return result;
}

template <typename T> static T saturated(i64 x) {
    return (T)std::clamp<i64>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

template <typename T> static void add_numbers(Table &t, const string &type) {
    t["v_add_" + type] = vector([](T a, T b) { return (T)((u32)a + b); });
    t["v_sub_" + type] = vector([](T a, T b) { return (T)((u32)a - b); });
    t["v_subrev_" + type] = vector([](T a, T b) { return (T)((u32)b - a); });
    t["v_add_" + type + " clamp"] = vector([](T a, T b) { return saturated<T>((i64)a + b); });
    t["v_sub_" + type + " clamp"] = vector([](T a, T b) { return saturated<T>((i64)a - b); });
    t["v_subrev_" + type + " clamp"] = vector([](T a, T b) { return saturated<T>((i64)b - a); });
    t["v_min_" + type] = vector([](T a, T b) { return min(a, b); });
    t["v_max_" + type] = vector([](T a, T b) { return max(a, b); });
    t["v_min3_" + type] = vector([](T a, T b, T c) { return min(min(a, b), c); });
    t["v_max3_" + type] = vector([](T a, T b, T c) { return max(max(a, b), c); });
    t["v_minmax_" + type] = vector([](T a, T b, T c) { return max(min(a, b), c); });
    t["v_maxmin_" + type] = vector([](T a, T b, T c) { return min(max(a, b), c); });
    t["v_med3_" + type] = vector([](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); });
}

template <typename T> static void add_bits(Table &t) {
    using Signed = std::make_signed_t<T>;
    using Count = std::conditional_t<sizeof(T) == 2, u16, u32>;
    constexpr u32 bits = 8 * sizeof(T);
    const string n = std::to_string(bits);
    t["v_mov_b" + n] = vector([](T a) { return a; });
    t["v_lshlrev_b" + n] = vector([](Count a, T b) { return (T)(b << a % bits); });
    t["v_lshrrev_b" + n] = vector([](Count a, T b) { return (T)(b >> a % bits); });
    t["v_ashrrev_i" + n] = vector([](Count a, Signed b) { return (Signed)(b >> a % bits); });
    if constexpr (bits < 64) {
        t["v_not_b" + n] = vector([](T a) { return (T)~a; });
        t["v_and_b" + n] = vector([](T a, T b) { return (T)(a & b); });
        t["v_or_b" + n] = vector([](T a, T b) { return (T)(a | b); });
        t["v_xor_b" + n] = vector([](T a, T b) { return (T)(a ^ b); });
        t["v_mul_lo_u" + n] = vector([](T a, T b) { return (T)((u32)a * b); });
        t["v_cndmask_b" + n] = select_by_mask<T>;
        t["v_bitop3_b" + n] = truth_table<T>;
    }
}

static void add_fields(Table &t) {
    t["v_xnor_b32"] = vector([](u32 a, u32 b) { return ~(a ^ b); });
    t["v_or3_b32"] = vector([](u32 a, u32 b, u32 c) { return a | b | c; });
    t["v_xor3_b32"] = vector([](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
    t["v_and_or_b32"] = vector([](u32 a, u32 b, u32 c) { return (a & b) | c; });
    t["v_lshl_or_b32"] = vector([](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
    t["v_bfi_b32"] = vector([](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
    t["v_bfm_b32"] = vector([](u32 a, u32 b) { return ((1U << a % 32) - 1) << b % 32; });
    t["v_bfe_u32"] = vector([](u32 a, u32 b, u32 c) { return a >> b % 32 & ((1U << c % 32) - 1); });
    t["v_bfe_i32"] = vector([](i32 a, u32 b, u32 c) { return extend(a >> b % 32, c % 32); });
    t["v_alignbit_b32"] = vector([](u32 a, u32 b, u32 c) { return (u32)(pair(a, b) >> c % 32); });
    t["v_alignbyte_b32"] =
        vector([](u32 a, u32 b, u32 c) { return (u32)(pair(a, b) >> c % 4 * 8); });
    t["v_perm_b32"] = vector([](u32 a, u32 b, u32 c) { return permute_bytes(pair(a, b), c); });
    t["v_bcnt_u32_b32"] = vector([](u32 a, u32 b) { return __builtin_popcount(a) + b; });
    t["v_ffbl_b32"] = vector([](i32 a) { return __builtin_ffs(a) - 1; });
    t["v_cvt_u32_u16"] = vector([](u16 a) { return (u32)a; });
    t["v_cvt_i32_i16"] = vector([](i16 a) { return (i32)a; });
}

static void add_sums_and_products(Table &t) {
    t["v_add3_u32"] = vector([](u32 a, u32 b, u32 c) { return a + b + c; });
    t["v_xad_u32"] = vector([](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
    t["v_add_lshl_u32"] = vector([](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
    t["v_lshl_add_u32"] = vector([](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
    t["v_lshl_add_u64"] = vector([](u64 a, u32 b, u64 c) { return (a << b % 8) + c; });
    t["v_sad_u32"] = vector([](u32 a, u32 b, u32 c) { return max(a, b) - min(a, b) + c; });
    t["v_add_co_u32"] = t["v_addc_co_u32"] =
        carrying([](u64 a, u64 b, u64 c) { return a + b + c; });
    t["v_sub_co_u32"] = t["v_subb_co_u32"] =
        carrying([](u64 a, u64 b, u64 c) { return a - b - c; });
    t["v_subrev_co_u32"] = t["v_subbrev_co_u32"] =
        carrying([](u64 a, u64 b, u64 c) { return b - a - c; });

    t["v_mul_hi_u32"] = vector([](u32 a, u32 b) { return (u32)((u64)a * b >> 32); });
    t["v_mul_hi_i32"] = vector([](i32 a, i32 b) { return (i32)((i64)a * b >> 32); });
    t["v_mul_u32_u24"] = vector([](u32 a, u32 b) { return (u32)(low_24(a) * low_24(b)); });
    t["v_mul_i32_i24"] = vector([](u32 a, u32 b) { return (u32)(signed_24(a) * signed_24(b)); });
    t["v_mul_hi_u32_u24"] = vector([](u32 a, u32 b) { return (u32)(low_24(a) * low_24(b) >> 32); });
    t["v_mul_hi_i32_i24"] =
        vector([](u32 a, u32 b) { return (u32)(signed_24(a) * signed_24(b) >> 32); });
    t["v_mad_u32_u24"] =
        vector([](u32 a, u32 b, u32 c) { return (u32)(low_24(a) * low_24(b)) + c; });
    t["v_mad_i32_i24"] =
        vector([](u32 a, u32 b, u32 c) { return (u32)(signed_24(a) * signed_24(b)) + c; });
    t["v_mad_u16"] = t["v_mad_i16"] =
        vector([](u16 a, u16 b, u16 c) { return (u16)((u32)a * b + c); });
    t["v_mad_u32_u16"] = vector([](u16 a, u16 b, u32 c) { return (u32)a * b + c; });
    t["v_mad_i32_i16"] = vector([](i16 a, i16 b, u32 c) { return (u32)(a * b) + c; });
    t["v_mad_u64_u32"] = multiply_wide<u32, u64>;
    t["v_mad_i64_i32"] = multiply_wide<i32, i64>;
}

/* The set bits, in one half of a mask, that lie below each lane's own. */
static Handler count_below(int first) {
    return [first](Wave &wave, const Instruction &instruction) {
        Lanes<u32> half(wave, instruction.sources.at(0)), sum(wave, instruction.sources.at(1));
        for (int k = 0; k < wave.lanes; k++)
            sum.at[k] += __builtin_popcountll((u64)half.at[k] << first & ((UINT64_C(1) << k) - 1));
        sum.write(wave, instruction.result);
    };
}

static void add_lane_moves(Table &t) {
    t["v_mbcnt_lo_u32_b32"] = count_below(0);
    t["v_mbcnt_hi_u32_b32"] = count_below(32);
    t["v_readlane_b32"] = [](Wave &wave, const Instruction &instruction) {
        u32 lane = scalar_of<u32>(wave, instruction.sources.at(1)) % wave.lanes;
        write_scalar(wave, instruction.result, wave.v[instruction.sources[0].number][lane], 4);
    };
    t["v_readfirstlane_b32"] = [](Wave &wave, const Instruction &instruction) {
        int lane = wave.mask(EXEC) ? __builtin_ctzll(wave.mask(EXEC)) : 0;
        write_scalar(wave, instruction.result, wave.v[instruction.sources.at(0).number][lane], 4);
    };
    t["v_writelane_b32"] = [](Wave &wave, const Instruction &instruction) {
        u32 lane = scalar_of<u32>(wave, instruction.sources.at(1)) % wave.lanes;
        wave.v[instruction.result.number][lane] = scalar_of<u32>(wave, instruction.sources[0]);
    };
    t["v_swap_b32"] = [](Wave &wave, const Instruction &instruction) {
        Lanes<u32> a(wave, instruction.result), b(wave, instruction.sources.at(0));
        a.write(wave, instruction.sources[0]);
        b.write(wave, instruction.result);
    };
    t["ds_bpermute_b32"] = [](Wave &wave, const Instruction &instruction) {
        Lanes<u32> wanted(wave, instruction.sources.at(0)), values(wave, instruction.sources.at(1));
        u32 offset = instruction.setting("offset");
        for (int k = 0; k < wave.lanes; k++) {
            int from = (int)((wanted.at[k] + offset) / 4 % wave.lanes);
            wanted.at[k] = wave.is_active(from) ? values.at[from] : 0;
        }
        wanted.write(wave, instruction.result);
    };
}

void add_integer_instructions(Table &table) {
    add_numbers<u16>(table, "u16");
    add_numbers<i16>(table, "i16");
    add_numbers<u32>(table, "u32");
    add_numbers<i32>(table, "i32");
    add_bits<u16>(table);
    add_bits<u32>(table);
    add_bits<u64>(table);
    add_fields(table);
    add_sums_and_products(table);
    add_lane_moves(table);
}
