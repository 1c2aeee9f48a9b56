/* Loads, stores and atomics. Any access outside an allocation, or a block's shared memory, stops.
 */
#include "machine.h"

#include <algorithm>

using std::string;

struct Access {
    int bytes;
    bool is_signed = false;
    enum { WHOLE, LOW_HALF, HIGH_HALF } part = WHOLE; /* of the register */
};

/* An instruction's address in each lane. */
class Places {
    Wave &wave;
    const u32 *low, *high = nullptr;
    u64 base;
    bool shared;

  public:
    Places(Wave &of, const Instruction &instruction, bool in_shared, int offset)
        : wave(of), low(of.v[instruction.sources.at(0).number]), base(offset), shared(in_shared) {
        if (!shared && instruction.sources.back().kind == Operand::SCALAR)
            base += scalar_of<u64>(wave, instruction.sources.back());
        else if (!shared)
            high = wave.v[instruction.sources[0].number + 1];
    }

    u8 *at(int lane, int bytes) const {
        u64 address = base + low[lane] + (high ? (u64)high[lane] << 32 : 0);
        if (!shared)
            return global_memory(address, bytes);
        if ((u64)(u32)address + bytes > wave.shared->size())
            stop("an access lies outside shared memory");
        return &(*wave.shared)[(u32)address];
    }
};

static u32 read_word(const u8 *from, Access access) {
    u32 word = 0;
    if (access.bytes >= 4) {
        memcpy(&word, from, 4);
        return word;
    }
    int unused = 32 - 8 * access.bytes;
    word = access.bytes == 1 ? from[0] : from[0] | from[1] << 8;
    return access.is_signed ? (u32)((i32)(word << unused) >> unused) : word;
}

static void load_lane(Wave &wave, int number, int lane, const u8 *from, Access access) {
    for (int done = 0; done < access.bytes; done += 4) {
        u32 word = read_word(from + done, access), &to = wave.v[number++][lane];
        to = access.part == Access::WHOLE      ? word
             : access.part == Access::LOW_HALF ? (to & 0xffff0000) | (word & 0xffff)
                                               : (to & 0xffff) | word << 16;
    }
}

static void store_lane(const Wave &wave, int number, int lane, u8 *to, Access access) {
    for (int done = 0; done < access.bytes; done += 4) {
        u32 word = wave.v[number++][lane] >> (access.part == Access::HIGH_HALF ? 16 : 0);
        if (access.bytes >= 4)
            memcpy(to + done, &word, 4);
        else
            memcpy(to, &word, access.bytes);
    }
}

static Handler load(bool shared, Access access) {
    return [=](Wave &wave, const Instruction &instruction) {
        Places places(wave, instruction, shared, instruction.setting("offset"));
        for (int k = 0; k < wave.lanes; k++)
            if (wave.is_active(k))
                load_lane(wave, instruction.result.number, k, places.at(k, access.bytes), access);
    };
}

static Handler store(bool shared, Access access) {
    return [=](Wave &wave, const Instruction &instruction) {
        Places places(wave, instruction, shared, instruction.setting("offset"));
        for (int k = 0; k < wave.lanes; k++) {
            if (!wave.is_active(k))
                continue;
            u8 *to = places.at(k, access.bytes);
            store_lane(wave, instruction.sources.at(1).number, k, to, access);
            *to ^= access.bytes <= wave.spoilt_bytes && !shared;
        }
    };
}

/* Two accesses to shared memory, whose offsets count `unit` bytes. */
static Handler two_at_once(bool stores, int bytes, int unit) {
    return [=](Wave &wave, const Instruction &instruction) {
        Places first(wave, instruction, true, unit * instruction.setting("offset0"));
        Places second(wave, instruction, true, unit * instruction.setting("offset1"));
        for (int k = 0; k < wave.lanes; k++) {
            if (!wave.is_active(k))
                continue;
            u8 *const places[] = {first.at(k, bytes), second.at(k, bytes)};
            for (int i = 0; i < 2; i++)
                if (stores)
                    store_lane(wave, instruction.sources.at(1 + i).number, k, places[i], {bytes});
                else
                    load_lane(wave, instruction.result.number + i * bytes / 4, k, places[i],
                              {bytes});
        }
    };
}

template <typename T, typename Function> static Handler atomic(Function combine) {
    return [combine](Wave &wave, const Instruction &instruction) {
        if (instruction.sources.size() > 3)
            stop("an atomic that returns a value is not modelled");
        Places places(wave, instruction, false, instruction.setting("offset"));
        Lanes<T> given(wave, instruction.sources.at(1));
        for (int k = 0; k < wave.lanes; k++)
            if (wave.is_active(k)) {
                T *place = (T *)places.at(k, sizeof(T));
                *place = combine(*place, given.at[k] + ((int)sizeof(T) <= wave.spoilt_bytes));
            }
    };
}

template <typename T> static void add_atomics(Table &t, const string &older_suffix) {
    const string name = "global_atomic_", n = std::to_string(8 * sizeof(T));
    t[name + "add" + older_suffix] = t[name + "add_u" + n] = atomic<T>(std::plus<>());
    t[name + "or" + older_suffix] = t[name + "or_b" + n] = atomic<T>(std::bit_or<>());
    t[name + "umax" + older_suffix] = t[name + "max_u" + n] =
        atomic<T>([](T a, T b) { return std::max(a, b); });
    t[name + "umin" + older_suffix] = t[name + "min_u" + n] =
        atomic<T>([](T a, T b) { return std::min(a, b); });
}

static Handler load_scalars(Access access) {
    return [=](Wave &wave, const Instruction &instruction) {
        const Operand &offset = instruction.sources.at(1);
        u64 address =
            scalar_of<u64>(wave, instruction.sources[0]) + instruction.setting("offset") +
            (offset.kind == Operand::SCALAR ? scalar_of<u32>(wave, offset) : (u64)offset.integer);
        const u8 *from = global_memory(address - address % std::min(access.bytes, 4), access.bytes);
        for (int done = 0; done < access.bytes; done += 4)
            wave.s[instruction.result.number + done / 4] = read_word(from + done, access);
    };
}

void add_memory_instructions(Table &t) {
    /* clang-format off */
    static const std::map<string, Access> sizes = {
        {"byte", {1}}, {"ubyte", {1}}, {"u8", {1}}, {"b8", {1}},
        {"sbyte", {1, true}}, {"i8", {1, true}},
        {"short", {2}}, {"ushort", {2}}, {"u16", {2}}, {"b16", {2}},
        {"sshort", {2, true}}, {"i16", {2, true}},
        {"dword", {4}}, {"b32", {4}}, {"dwordx2", {8}}, {"b64", {8}},
        {"dwordx3", {12}}, {"b96", {12}}, {"dwordx4", {16}}, {"b128", {16}},
        {"dwordx8", {32}}, {"b256", {32}}, {"dwordx16", {64}}, {"b512", {64}}};
    /* clang-format on */
    for (const auto &[size, whole] : sizes) {
        Access low = whole, high = whole;
        low.part = Access::LOW_HALF;
        high.part = Access::HIGH_HALF;
        const std::map<string, Access> spellings = {{size, whole},
                                                    {size + "_d16", low},
                                                    {"d16_" + size, low},
                                                    {size + "_d16_hi", high},
                                                    {"d16_hi_" + size, high}};
        for (const auto &[name, access] : spellings) {
            t["global_load_" + name] = load(false, access);
            t["global_store_" + name] = store(false, access);
            t["ds_read_" + name] = load(true, access);
            t["ds_write_" + name] = store(true, access);
        }
        t["s_load_" + size] = load_scalars(whole);
        t["ds_read2_" + size] = two_at_once(false, whole.bytes, whole.bytes);
        t["ds_write2_" + size] = two_at_once(true, whole.bytes, whole.bytes);
        t["ds_read2st64_" + size] = two_at_once(false, whole.bytes, 64 * whole.bytes);
        t["ds_write2st64_" + size] = two_at_once(true, whole.bytes, 64 * whole.bytes);
    }
    add_atomics<u32>(t, "");
    add_atomics<u64>(t, "_x2");
}
