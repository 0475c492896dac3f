// Stands for every CPU that has no port. Nothing is known of its registers or its instructions.
#include "arch/isa.h"

static bool interpret(const RawRegisters *raw, CpuState *state)
{
    return false;
}

static bool translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    return false;
}

static bool decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                   Instruction *instruction)
{
    return false;
}

const Arch arch_opaque = {
    .word_bytes = 8,
    .isa = ISA_OPAQUE,
    .interpret = interpret,
    .translate = translate,
    .opaque = true,
};

const IsaInfo isa_opaque = {
    .word_bytes = 8,
    .alignment = 1,
    .machine = {MACHINE_UNKNOWN, MACHINE_UNKNOWN, MACHINE_UNKNOWN, MACHINE_UNKNOWN, MACHINE_UNKNOWN,
                MACHINE_UNKNOWN, MACHINE_UNKNOWN},
    .decode = decode,
};
