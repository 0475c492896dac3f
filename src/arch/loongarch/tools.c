// LoongArch's IsaTools.
#include "arch/isa_tools.h"
#include "arch/loongarch/loongarch.h"

// Debian 12's elf.h lacks the newer ones, so all go by their numbers.
static const RelocationKind relocations[] = {
    {1, 32, RELOCATE_SET},
    {2, 64, RELOCATE_SET},
    {47, 8, RELOCATE_ADD},
    {48, 16, RELOCATE_ADD},
    {50, 32, RELOCATE_ADD},
    {51, 64, RELOCATE_ADD},
    {52, 8, RELOCATE_SUBTRACT},
    {53, 16, RELOCATE_SUBTRACT},
    {55, 32, RELOCATE_SUBTRACT},
    {56, 64, RELOCATE_SUBTRACT},
    {99, 32, RELOCATE_SET_RELATIVE},
    {100, 0, RELOCATE_CODE}, // RELAX
    {102, 0, RELOCATE_CODE}, // ALIGN
    {105, 6, RELOCATE_ADD},
    {106, 6, RELOCATE_SUBTRACT},
    {109, 64, RELOCATE_SET_RELATIVE},
    {110, 64, RELOCATE_CODE}, // CALL36
    {0},
};

static const ElfMachine elf = {
    .number = LOONGARCH_MACHINE,
    .name = "loongarch",
    .isa_32 = ISA_LA64,
    .isa_64 = ISA_LA64,
    .other_isa = ISA_COUNT,
    .relocations = relocations,
    .boot_image = {MAGIC(0x38, "\xcd\x23\x82\x81"), "a Linux Image (a kernel without its symbols)"},
};

static LockUse lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t word = instruction_word(code, length);
    if (opcode_within(word >> 24, 0x24, 0x2a) || opcode_within(word >> 20, 0x380, 0x382))
        return instruction_field(word, 5, 5) == LOONGARCH_SP ? LOCK_UNUSED : LOCK_IF_NOT_RAM;
    if (word >> 13 == 0x3240) // iocsrrd and iocsrwr
        return LOCK_TAKEN;
    if (word >> 24 == 0x04) // a CSR, of which TICLR changes which interrupts are pending
        return instruction_field(word, 10, 14) == 0x44 ? LOCK_TAKEN : LOCK_ENDS_BLOCK;
    return word >> 24 == 0x06 || word >> 16 == 0x3872 ? LOCK_ENDS_BLOCK : LOCK_UNUSED;
}

// Zeros, nop, and the break that lld fills gaps with.
static bool is_padding(const uint8_t *code, unsigned length)
{
    uint32_t word = instruction_word(code, length);
    return word == 0 || word == 0x03400000 || word == 0x002a0000;
}

static bool far_target(const uint8_t code[8], uint64_t address, uint64_t *target)
{
    Instruction pair;
    if (!isa_decode(ISA_LA64, code, 8, address, &pair) || pair.length != 8 || !pair.has_target)
        return false;
    *target = pair.target;
    return true;
}

const IsaTools tools_la64 = {
    .name = "LoongArch",
    .elf = &elf,
    .word_bytes = 8,
    .faults = &faults_loongarch,
    .gnu_prefixes = {"loongarch64-linux-gnu-", "loongarch64-unknown-linux-gnu-",
                     "loongarch64-elf-"},
    .lock_use = lock_use,
    .is_padding = is_padding,
    .far_target = far_target,
};
