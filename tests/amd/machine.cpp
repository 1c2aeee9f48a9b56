#include "machine.h"

#include <algorithm>

/* A constant's bits depend on what the instruction takes it for. */
static u64 constant_bits(const Operand &operand, Format format) {
    if (operand.kind == Operand::REAL)
        return format.bytes == 8                  ? as<u64>(operand.real)
               : format.bytes == 2 && format.real ? as<u64>((f16)operand.real)
                                                  : as<u64>((f32)operand.real);
    if (operand.kind == Operand::INTEGER || format.bytes < 8)
        return operand.integer;
    if (format.real) /* the literal is the high half, which LLVM may or may not have shifted */
        return operand.integer >> 32 ? operand.integer : operand.integer << 32;
    return format.is_signed ? (u64)(i32)operand.integer : (u32)operand.integer;
}

static u32 part_of(u32 word, const Operand &operand) {
    int above = 32 - operand.bits;
    word <<= above - operand.shift;
    return operand.extends_sign ? (u32)((i32)word >> above) : word >> above;
}

template <typename Bits> static Bits with_sign(Bits bits, const Operand &operand, int bytes) {
    Bits sign = (Bits)1 << (8 * bytes - 1);
    return (bits & ~(operand.absolute ? sign : 0)) ^ (operand.negated ? sign : 0);
}

u64 read_scalar(const Wave &wave, const Operand &operand, Format format) {
    u64 bits = 0;
    if (operand.kind == Operand::VECTOR || operand.kind == Operand::ABSENT)
        stop("a scalar operand was expected");
    if (operand.kind != Operand::SCALAR)
        bits = constant_bits(operand, format);
    else if (operand.number != NOWHERE)
        bits = wave.s[operand.number] |
               (format.bytes == 8 ? (u64)wave.s[operand.number + 1] << 32 : 0);
    return with_sign(format.bytes < 8 ? part_of((u32)bits, operand) : bits, operand, format.bytes);
}

void write_scalar(Wave &wave, const Operand &operand, u64 bits, int bytes) {
    if (operand.kind != Operand::SCALAR)
        stop("a scalar result was expected");
    if (operand.number != NOWHERE)
        memcpy(&wave.s[operand.number], &bits, std::max(bytes, 4));
}

template <typename Bits>
static void read_as(const Wave &wave, const Operand &from, Format format, Bits *__restrict lanes) {
    if (from.kind != Operand::VECTOR) {
        std::fill_n(lanes, MOST_LANES, (Bits)read_scalar(wave, from, format));
        return;
    }
    const u32 *low = wave.v[from.number], *high = wave.v[from.number + 1];
    if (sizeof(Bits) == 8)
        for (int k = 0; k < MOST_LANES; k++)
            lanes[k] = (Bits)(low[k] | (u64)high[k] << 32);
    else if (from.bits == 32)
        for (int k = 0; k < MOST_LANES; k++)
            lanes[k] = (Bits)low[k];
    else
        for (int k = 0; k < MOST_LANES; k++)
            lanes[k] = (Bits)part_of(low[k], from);
    if (from.absolute || from.negated)
        for (int k = 0; k < MOST_LANES; k++)
            lanes[k] = with_sign(lanes[k], from, sizeof(Bits));
}

void read_lanes(const Wave &wave, const Operand &operand, Format format, void *lanes) {
    if (format.bytes == 2)
        read_as(wave, operand, format, (u16 *)lanes);
    else if (format.bytes == 4)
        read_as(wave, operand, format, (u32 *)lanes);
    else
        read_as(wave, operand, format, (u64 *)lanes);
}

/* `word(k)` is lane k's, of which the bits of `kept` stay as they were. */
template <typename Word> static void write_register(Wave &wave, int number, u32 kept, Word word) {
    u32 *__restrict to = wave.v[number];
    u64 active = wave.mask(EXEC);
    for (int first = 0; first < wave.lanes; first += 32) {
        u32 half = (u32)(active >> first);
        for (int k = 0; k < 32; k++) {
            u32 written = (0 - (half >> k & 1)) & ~kept;
            to[first + k] = (to[first + k] & ~written) | (word(first + k) & written);
        }
    }
}

void write_lanes(Wave &wave, const Operand &operand, int bytes, const void *lanes) {
    if (operand.kind != Operand::VECTOR)
        stop("a vector result was expected");
    int shift = operand.shift;
    u32 field = operand.field() & (bytes == 2 ? 0xffffU << shift : UINT32_MAX);
    u32 kept = operand.keeps_rest ? ~field : 0;
    if (bytes == 2)
        write_register(wave, operand.number, kept,
                       [=](int k) { return (u32)((const u16 *)lanes)[k] << shift & field; });
    else if (bytes == 4)
        write_register(wave, operand.number, kept,
                       [=](int k) { return ((const u32 *)lanes)[k] << shift & field; });
    else
        for (int half = 0; half < 2; half++)
            write_register(wave, operand.number + half, 0,
                           [=](int k) { return (u32)(((const u64 *)lanes)[k] >> 32 * half); });
}

void execute(Wave &wave, const Instruction &instruction) {
    if (!instruction.partner) {
        (*instruction.run)(wave, instruction);
        return;
    }
    u32 *target = wave.v[instruction.result.number], field = instruction.result.field();
    u32 before[MOST_LANES], after[MOST_LANES];
    memcpy(before, target, sizeof before);
    (*instruction.run)(wave, instruction);
    memcpy(after, target, sizeof after);
    memcpy(target, before, sizeof before);
    (*instruction.partner->run)(wave, *instruction.partner);
    for (int k = 0; k < MOST_LANES; k++)
        target[k] = (target[k] & ~field) | (after[k] & field);
}
