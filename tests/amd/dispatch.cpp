/* The GPU's memory, and the start of a kernel's waves as the HSA ABI lays it down. */
#include "code.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

enum { RUBBISH = 0xcd, MOST_RUBBISH_BYTES = 1 << 20, PACKET_BYTES = 64, MOST_WAVES = 32 };

const char *present_instruction = "";
u64 lane_instructions;

void stop(const std::string &reason) {
    fprintf(stderr, "AMD interpreter: %s: %s\n", reason.c_str(), present_instruction);
    abort();
}

static std::map<u64, u64> allocations; /* from first byte to end */
static std::pair<u64, u64> last_used;

u8 *allocate(size_t size) {
    void *memory;
    if (posix_memalign(&memory, 4096, size) != 0)
        return nullptr;
    allocations[(u64)memory] = (u64)memory + size;
    return (u8 *)memset(memory, RUBBISH, std::min<size_t>(size, MOST_RUBBISH_BYTES));
}

void release(void *memory) {
    allocations.erase((u64)memory);
    last_used = {};
    free(memory);
}

u8 *global_memory(u64 address, size_t size) {
    if (address < last_used.first || address + size > last_used.second) {
        auto after = allocations.upper_bound(address);
        if (after == allocations.begin() || address + size > (--after)->second)
            stop("an access lies outside all allocations");
        last_used = *after;
    }
    return (u8 *)address;
}

struct Descriptor {
    u32 shared_bytes, unused[11], resources[2];
    u16 properties, preloaded;

    bool wants(int user_register) const { return properties >> user_register & 1; }
    int lanes() const { return properties >> 10 & 1 ? 32 : 64; }
    int first_system_register() const { return resources[1] >> 1 & 31; }
    bool rounds_as_ieee() const { return (resources[0] >> 12 & 255) == 0xf0; }
};

static u64 hidden_value(const std::string &kind, const Launch &launch) {
    const std::map<std::string, u64> values = {{"hidden_block_count_x", launch.blocks},
                                               {"hidden_block_count_y", 1},
                                               {"hidden_block_count_z", 1},
                                               {"hidden_group_size_x", launch.threads},
                                               {"hidden_group_size_y", 1},
                                               {"hidden_group_size_z", 1},
                                               {"hidden_grid_dims", 1},
                                               {"hidden_dynamic_lds_size", launch.shared_bytes}};
    return values.count(kind) ? values.at(kind) : 0;
}

/* The dispatch packet, and after it the arguments. A scalar load may reach beyond their end. */
static u8 *lay_out_arguments(const Launch &launch) {
    u8 *packet = allocate(2 * PACKET_BYTES + launch.kernel.argument_bytes);
    const u32 sizes[] = {0, launch.threads | 1 << 16, 1, launch.blocks * launch.threads, 1, 1};
    memcpy(packet, sizes, sizeof sizes);
    void **given = launch.arguments;
    for (const Argument &argument : launch.kernel.arguments) {
        bool hidden = argument.kind.rfind("hidden", 0) == 0;
        u64 value = hidden_value(argument.kind, launch);
        memcpy(packet + PACKET_BYTES + argument.offset, hidden ? &value : *given++, argument.size);
    }
    return packet;
}

static void start_wave(Wave &wave, const Launch &launch, const Descriptor &descriptor,
                       const u8 *packet, u32 first_thread) {
    enum { SCRATCH, PACKET, QUEUE, ARGUMENTS };
    memset(wave.v, RUBBISH, launch.kernel.registers * sizeof wave.v[0]);
    memset(wave.s, RUBBISH, sizeof wave.s);
    wave.lanes = descriptor.lanes();
    wave.pc = launch.kernel.entry;
    wave.ended = false;
    wave.spoilt_bytes = launch.spoilt_bytes;
    wave.set_mask(EXEC, UINT64_MAX >> (64 - std::min<u32>(launch.threads - first_thread, 64)));
    for (int k = 0; k < wave.lanes; k++)
        wave.v[0][k] = first_thread + k;

    const u8 *const pointers[] = {nullptr, packet, nullptr, packet + PACKET_BYTES};
    for (int user = SCRATCH, next = 0; user <= ARGUMENTS; user++)
        if (descriptor.wants(user)) {
            memcpy(&wave.s[next], &pointers[user], sizeof(u64));
            next += user == SCRATCH ? 4 : 2;
        }
}

/* Until it ends or comes to a barrier. */
static void run_wave(Code &code, Wave &wave) {
    for (wave.waiting = wave.ended; !wave.waiting;) {
        const Instruction &instruction = code.at(wave.pc);
        present_instruction = instruction.text.c_str();
        lane_instructions += instruction.is_vector ? wave.lanes : 0;
        wave.pc += instruction.size;
        execute(wave, instruction);
    }
}

void run(Code &code, const Launch &launch) {
    static Wave waves[MOST_WAVES];
    const auto &descriptor = *(const Descriptor *)launch.kernel.descriptor;
    if (!descriptor.rounds_as_ieee() || descriptor.preloaded)
        stop("a kernel flushes subnormals, rounds another way, or preloads its arguments");
    u8 *packet = lay_out_arguments(launch);
    u32 count = (launch.threads + descriptor.lanes() - 1) / descriptor.lanes();
    std::vector<u8> shared;
    for (u32 block = 0; block < launch.blocks; block++) {
        shared.assign(descriptor.shared_bytes + launch.shared_bytes, RUBBISH);
        for (u32 i = 0; i < count; i++) {
            Wave &wave = waves[i];
            start_wave(wave, launch, descriptor, packet, i * descriptor.lanes());
            wave.shared = &shared;
            bool gfx12 = code.gpu.rfind("gfx12", 0) == 0;
            wave.s[gfx12 ? TTMP + 9 : descriptor.first_system_register()] = block;
        }
        /* Each wave runs as far ahead as it can, in either order, which shows a missing barrier. */
        while (!std::all_of(waves, waves + count, [](const Wave &wave) { return wave.ended; }))
            for (u32 i = 0; i < count; i++)
                run_wave(code, waves[block % 2 ? count - 1 - i : i]);
    }
    release(packet);
    present_instruction = "";
}
