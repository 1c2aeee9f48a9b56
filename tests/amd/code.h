/* The GPU code that the compiler has put in the program, and the running of its kernels. */
#ifndef TGEN_TESTS_AMD_CODE_H
#define TGEN_TESTS_AMD_CODE_H

#include "machine.h"

struct Argument {
    std::string kind; /* "by_value", "hidden_block_count_x" */
    size_t offset, size;
};

struct Kernel {
    std::vector<Argument> arguments;
    size_t argument_bytes, registers;
    const u8 *descriptor;
    u64 entry, size; /* of its instructions */
};

class Code {
    u8 *image;
    void *disassembler;
    std::vector<std::unique_ptr<Instruction>> decoded; /* by the word of the image */

    void read_metadata(const char *packed, size_t size);

  public:
    std::string gpu; /* "gfx942" */
    std::map<std::string, Kernel> kernels;

    /* Takes clang's offload bundle, with the code of one GPU. */
    explicit Code(const u8 *bundle);
    const Instruction &at(u64 address);
};

struct Launch {
    const Kernel &kernel;
    u32 blocks, threads, shared_bytes;
    void **arguments;
    int spoilt_bytes;
};

/* Runs it to its end. Registers and shared memory start as rubbish. */
void run(Code &code, const Launch &launch);

/* Memory that kernels may use. It too starts as rubbish. */
u8 *allocate(size_t size);
void release(void *memory);

extern u64 lane_instructions;

/* What `stop` names. */
extern const char *present_instruction;

#endif
