/* What an AMD GPU's instruction sees: a wave's registers, and its operands among them.
 *
 * Only values are modelled: no timing, caches, wait counters or hazards. Whatever else is not
 * modelled stops the program. Names are those of gfx9; decode.cpp translates later ones. */
#ifndef TGEN_TESTS_AMD_MACHINE_H
#define TGEN_TESTS_AMD_MACHINE_H

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;

template <typename T>
constexpr bool is_real = std::is_floating_point_v<T> || std::is_same_v<T, f16>;

/* The same bits, cut short or padded with zeros. */
template <typename To, typename From> To as(From from) {
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* Prints the reason, with the instruction that is being run or decoded, and aborts. */
[[noreturn]] void stop(const std::string &reason);

enum { MOST_LANES = 64, FIRST_ACCUMULATOR = 256, VECTOR_REGISTERS = 512 };
enum { VCC = 106, TTMP = 108, NOWHERE = 124, M0 = 125, EXEC = 126, SCALAR_REGISTERS = 128 };

struct Operand {
    enum { ABSENT, VECTOR, SCALAR, INTEGER, LITERAL, REAL } kind = ABSENT;
    int number = 0, count = 1; /* of the first register, and of registers */
    i64 integer = 0;           /* INTEGER is one of the built-in few, LITERAL follows the opcode */
    f64 real = 0;
    int shift = 0, bits = 32; /* a part of the register */
    bool extends_sign = false, keeps_rest = false, negated = false, absolute = false;

    u32 field() const { return UINT32_MAX >> (32 - bits) << shift; }
};

struct Wave;
struct Instruction;
using Handler = std::function<void(Wave &, const Instruction &)>;

struct Instruction {
    std::string text;
    size_t size = 0;
    const Handler *run = nullptr;
    Operand result, flags; /* flags: the lanes' carries, or their comparisons */
    std::vector<Operand> sources;
    std::map<std::string, int> settings; /* offset:16, bitop3:0x96 */
    bool clamps = false, is_vector = false;
    std::unique_ptr<Instruction> partner; /* runs at the same time */

    int setting(const char *name) const {
        auto found = settings.find(name);
        return found == settings.end() ? 0 : found->second;
    }
};

struct Wave {
    alignas(64) u32 v[VECTOR_REGISTERS][MOST_LANES];
    u32 s[SCALAR_REGISTERS];
    bool scc, waiting, ended;
    int lanes;
    u64 pc; /* of the next instruction */
    std::vector<u8> *shared;
    int spoilt_bytes; /* a planted fault, in stores of up to this size */

    u64 mask(int number) const {
        return number == NOWHERE ? 0 : s[number] | (lanes == 64 ? (u64)s[number + 1] << 32 : 0);
    }

    void set_mask(int number, u64 bits) {
        if (number != NOWHERE)
            memcpy(&s[number], &bits, lanes / 8);
    }

    bool is_active(int lane) const { return mask(EXEC) >> lane & 1; }
};

/* Operands of 2, 4 or 8 bytes, as bits. Those of lanes that are not active are not written. */
struct Format {
    int bytes;
    bool real, is_signed;
};

template <typename T> constexpr Format format_of = {sizeof(T), is_real<T>, std::is_signed_v<T>};

u64 read_scalar(const Wave &wave, const Operand &operand, Format format);
void write_scalar(Wave &wave, const Operand &operand, u64 bits, int bytes);
void read_lanes(const Wave &wave, const Operand &operand, Format format, void *lanes);
void write_lanes(Wave &wave, const Operand &operand, int bytes, const void *lanes);

template <typename T> T scalar_of(const Wave &wave, const Operand &operand) {
    return as<T>(read_scalar(wave, operand, format_of<T>));
}

template <typename T> struct Lanes {
    alignas(64) T at[MOST_LANES];

    Lanes() {}
    Lanes(const Wave &wave, const Operand &operand) { read_lanes(wave, operand, format_of<T>, at); }
    void write(Wave &wave, const Operand &to) const { write_lanes(wave, to, sizeof(T), at); }
};

/* Bytes of an allocation, or a stop. */
u8 *global_memory(u64 address, size_t size);

/* Runs an instruction and its partner. Each reads the registers as they were before both. */
void execute(Wave &wave, const Instruction &instruction);

/* One line of LLVM's disassembly, for a GPU such as "gfx942". */
Instruction decode(const std::string &text, const std::string &gpu);

using Table = std::map<std::string, Handler>;
void add_scalar_instructions(Table &table);
void add_integer_instructions(Table &table);
void add_float_instructions(Table &table);
void add_comparisons(Table &table);
void add_memory_instructions(Table &table);

#endif
