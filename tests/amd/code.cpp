/* Reads a code object: ELF, with its kernels' arguments in a note. LLVM disassembles it. */
#include "code.h"

#include <algorithm>
#include <elf.h>
#include <msgpack.h>

/* From llvm-c/Disassembler.h and Target.h, which would take all of LLVM's development package. */
extern "C" {
void LLVMInitializeAMDGPUTargetInfo();
void LLVMInitializeAMDGPUTargetMC();
void LLVMInitializeAMDGPUDisassembler();
void *LLVMCreateDisasmCPU(const char *triple, const char *cpu, void *, int, void *, void *);
size_t LLVMDisasmInstruction(void *disassembler, u8 *bytes, u64 size, u64 address, char *text,
                             size_t room);
}

enum { METADATA_NOTE = 32, LONGEST_INSTRUCTION = 20 };

template <typename T> struct Items {
    const T *first;
    size_t count;

    const T *begin() const { return first; }
    const T *end() const { return first + count; }
};

/* After its magic, a bundle counts its entries. Each has an offset, a size, and a name with its
 * length first. The host's entry is empty. */
static const u8 *code_object_in(const u8 *bundle) {
    static const char magic[] = "__CLANG_OFFLOAD_BUNDLE__";
    u64 count, entry[3];
    const u8 *at = bundle + strlen(magic);
    memcpy(&count, at, sizeof count);
    if (memcmp(bundle, magic, strlen(magic)) != 0 || count != 2)
        stop("the program must hold uncompressed code for exactly one GPU");
    at += sizeof count;
    do {
        memcpy(entry, at, sizeof entry);
        at += sizeof entry + entry[2];
    } while (entry[1] == 0);
    return bundle + entry[0];
}

static std::string text_of(const msgpack_object &object) {
    return {object.via.str.ptr, object.via.str.size};
}

static const msgpack_object &member(const msgpack_object &map, const std::string &key) {
    for (const msgpack_object_kv &pair :
         Items<msgpack_object_kv>{map.via.map.ptr, map.via.map.size})
        if (text_of(pair.key) == key)
            return pair.val;
    stop("the code's metadata lacks " + key);
}

static Items<msgpack_object> items_of(const msgpack_object &array) {
    return {array.via.array.ptr, array.via.array.size};
}

void Code::read_metadata(const char *packed, size_t size) {
    msgpack_unpacked root;
    msgpack_unpacked_init(&root);
    if (msgpack_unpack_next(&root, packed, size, nullptr) != MSGPACK_UNPACK_SUCCESS)
        stop("the code's metadata cannot be read");
    gpu = text_of(member(root.data, "amdhsa.target"));
    gpu = gpu.substr(gpu.find("gfx"));
    for (const msgpack_object &entry : items_of(member(root.data, "amdhsa.kernels"))) {
        std::string name = text_of(member(entry, ".name"));
        if (member(entry, ".private_segment_fixed_size").via.u64 > 0)
            stop(name + " uses scratch memory, which is slow, and is not modelled");
        Kernel &kernel = kernels[name];
        kernel.argument_bytes = member(entry, ".kernarg_segment_size").via.u64;
        kernel.registers = member(entry, ".vgpr_count").via.u64;
        for (const msgpack_object &argument : items_of(member(entry, ".args")))
            kernel.arguments.push_back({text_of(member(argument, ".value_kind")),
                                        member(argument, ".offset").via.u64,
                                        member(argument, ".size").via.u64});
    }
    msgpack_unpacked_destroy(&root);
}

Code::Code(const u8 *bundle) {
    const u8 *file = code_object_in(bundle);
    const auto *header = (const Elf64_Ehdr *)file;
    Items<Elf64_Phdr> segments = {(const Elf64_Phdr *)(file + header->e_phoff), header->e_phnum};
    size_t size = 0;
    for (const Elf64_Phdr &segment : segments)
        size = std::max(size, segment.p_vaddr + segment.p_memsz + LONGEST_INSTRUCTION);
    image = allocate(size);
    decoded.resize(size / 4);
    for (const Elf64_Phdr &segment : segments) {
        const auto *note = (const Elf64_Nhdr *)(file + segment.p_offset);
        if (segment.p_type == PT_LOAD)
            memcpy(image + segment.p_vaddr, file + segment.p_offset, segment.p_filesz);
        else if (segment.p_type == PT_NOTE && note->n_type == METADATA_NOTE)
            read_metadata((const char *)(note + 1) + (note->n_namesz + 3) / 4 * 4, note->n_descsz);
    }

    const auto *sections = (const Elf64_Shdr *)(file + header->e_shoff);
    for (const Elf64_Shdr &section : Items<Elf64_Shdr>{sections, header->e_shnum}) {
        if (section.sh_type == SHT_RELA && section.sh_size > 0)
            stop("relocations are not modelled");
        if (section.sh_type != SHT_DYNSYM)
            continue;
        for (const Elf64_Sym &symbol :
             Items<Elf64_Sym>{(const Elf64_Sym *)(file + section.sh_offset),
                              section.sh_size / sizeof(Elf64_Sym)}) {
            std::string name =
                (const char *)file + sections[section.sh_link].sh_offset + symbol.st_name;
            if (kernels.count(name)) {
                kernels[name].entry = (u64)image + symbol.st_value;
                kernels[name].size = symbol.st_size;
            } else if (size_t end = name.rfind(".kd"); end != name.npos) {
                kernels.at(name.substr(0, end)).descriptor = image + symbol.st_value;
            }
        }
    }

    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
    disassembler =
        LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", gpu.c_str(), nullptr, 0, nullptr, nullptr);
}

const Instruction &Code::at(u64 address) {
    u64 offset = address - (u64)image;
    std::unique_ptr<Instruction> &instruction = decoded.at(offset / 4);
    if (!instruction) {
        static char text[512];
        size_t size = LLVMDisasmInstruction(disassembler, image + offset, LONGEST_INSTRUCTION,
                                            offset, text, sizeof text);
        present_instruction = text;
        if (size == 0)
            stop("LLVM cannot disassemble an instruction");
        instruction = std::make_unique<Instruction>(decode(text, gpu));
        instruction->size = size;
        instruction->is_vector = text[strspn(text, " \t")] == 'v';
    }
    return *instruction;
}
