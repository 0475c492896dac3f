// RISC-V's IsaTools.
#include <elf.h>

#include "arch/isa_tools.h"
#include "arch/riscv/riscv.h"

static const RelocationKind relocations[] = {
    {R_RISCV_64, 64, RELOCATE_SET},
    {R_RISCV_32, 32, RELOCATE_SET},
    {R_RISCV_32_PCREL, 32, RELOCATE_SET_RELATIVE},
    {R_RISCV_SET6, 6, RELOCATE_SET},
    {R_RISCV_SET8, 8, RELOCATE_SET},
    {R_RISCV_SET16, 16, RELOCATE_SET},
    {R_RISCV_SET32, 32, RELOCATE_SET},
    {R_RISCV_ADD8, 8, RELOCATE_ADD},
    {R_RISCV_ADD16, 16, RELOCATE_ADD},
    {R_RISCV_ADD32, 32, RELOCATE_ADD},
    {R_RISCV_ADD64, 64, RELOCATE_ADD},
    {R_RISCV_SUB6, 6, RELOCATE_SUBTRACT},
    {R_RISCV_SUB8, 8, RELOCATE_SUBTRACT},
    {R_RISCV_SUB16, 16, RELOCATE_SUBTRACT},
    {R_RISCV_SUB32, 32, RELOCATE_SUBTRACT},
    {R_RISCV_SUB64, 64, RELOCATE_SUBTRACT},
    {R_RISCV_ALIGN, 0, RELOCATE_CODE},
    {R_RISCV_RELAX, 0, RELOCATE_CODE},
    {R_RISCV_RVC_BRANCH, 16, RELOCATE_CODE},
    {R_RISCV_RVC_JUMP, 16, RELOCATE_CODE},
    {R_RISCV_CALL, 64, RELOCATE_CODE},
    {R_RISCV_CALL_PLT, 64, RELOCATE_CODE},
    {0},
};

static const ElfMachine elf = {
    .number = EM_RISCV,
    .name = "riscv",
    .isa_32 = ISA_RV32,
    .isa_64 = ISA_RV64,
    .other_isa = ISA_COUNT,
    .relocations = relocations,
    .boot_image = {MAGIC(0x38, "RSC\x05"), "a RISC-V Image (a kernel without its symbols)"},
};

static LockUse lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t word = instruction_word(code, length);
    if (length == 2) // c.lw, c.ld, c.sw, c.sd
        return (word & 0x4003) == 0x4000 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
    unsigned csr = instruction_field(word, 20, 12);
    switch (instruction_field(word, 0, 7)) {
    case 0x03:
    case 0x23:
        return instruction_field(word, 15, 5) == 2 ? LOCK_UNUSED : LOCK_IF_NOT_RAM;
    case 0x0f: // fences
        return LOCK_ENDS_BLOCK;
    case 0x73: // sip, stimecmp and mip change which interrupts are pending
        return instruction_field(word, 12, 3) && (csr == 0x144 || csr == 0x14d || csr == 0x344)
                   ? LOCK_TAKEN
                   : LOCK_ENDS_BLOCK;
    default:
        return LOCK_UNUSED;
    }
}

// Zeros, nop and c.nop.
static bool is_padding(const uint8_t *code, unsigned length)
{
    uint32_t word = instruction_word(code, length);
    return word == 0 || word == 0x13 || word == 1;
}

// A far call or jump is an auipc and then a jalr through the same register.
static bool far_target(const uint8_t code[8], uint64_t address, uint64_t *target)
{
    uint32_t pair[2];
    memcpy(pair, code, sizeof pair);
    if ((pair[0] & 0x7f) != 0x17 || (pair[1] & 0x707f) != 0x67 ||
        (pair[0] >> 7 & 31) != (pair[1] >> 15 & 31))
        return false;
    *target = address + instruction_sign_extend(pair[0] & 0xfffff000, 32) +
              instruction_sign_extend(pair[1] >> 20, 12);
    return true;
}

#define BOTH_WIDTHS                                                                 \
    .elf = &elf, .faults = &faults_riscv,                                           \
    .llvm_flags = {"--mattr=+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbc,+zbs"},                \
    .gnu_prefixes = {"riscv64-linux-gnu-", "riscv64-unknown-elf-", "riscv64-elf-"}, \
    .lock_use = lock_use, .is_padding = is_padding, .far_target = far_target

const IsaTools tools_rv32 = {BOTH_WIDTHS, .name = "RV32", .word_bytes = 4};
const IsaTools tools_rv64 = {BOTH_WIDTHS, .name = "RV64", .word_bytes = 8};
