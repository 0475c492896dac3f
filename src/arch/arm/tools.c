// The IsaTools of Arm, in both execution states.
#include <elf.h>

#include "arch/arm/arm_cpu.h"
#include "arch/arm/code_layout.h"
#include "arch/arm/exidx.h"
#include "arch/arm/vector_table.h"
#include "arch/arm/xdata.h"
#include "arch/isa_tools.h"
#include "unwind/tables/rule_hooks.h"

#define A64_VECTOR_BYTES 128

static const RelocationKind relocations_64[] = {
    {R_AARCH64_ABS64, 64, RELOCATE_SET},
    {R_AARCH64_ABS32, 32, RELOCATE_SET},
    {R_AARCH64_PREL64, 64, RELOCATE_SET_RELATIVE},
    {R_AARCH64_PREL32, 32, RELOCATE_SET_RELATIVE},
    {0},
};

static const RelocationKind relocations_32[] = {
    {R_ARM_ABS32, 32, RELOCATE_SET},
    {R_ARM_REL32, 32, RELOCATE_SET_RELATIVE},
    {0},
};

static const ElfMachine elf_64 = {
    .number = EM_AARCH64,
    .add_listed_starts = pdata_add_starts,
    .name = "aarch64",
    .isa_32 = ISA_A64,
    .isa_64 = ISA_A64,
    .other_isa = ISA_COUNT,
    .has_mapping_symbols = true,
    .relocations = relocations_64,
    .boot_image = {MAGIC(0x38, "ARM\x64"), "an arm64 Image (a kernel without its symbols)"},
};

static const ElfMachine elf_32 = {
    .number = EM_ARM,
    .name = "arm",
    .isa_32 = ISA_ARM,
    .isa_64 = ISA_ARM,
    .other_isa = ISA_THUMB,
    .has_mapping_symbols = true,
    .address_tags = 1,
    .relocations = relocations_32,
    .add_listed_starts = arm_add_listed_starts,
    .isa_at = arm_isa_at,
    .boot_image = {MAGIC(0x24, "\x18\x28\x6f\x01"), "a zImage (a compressed Arm kernel)"},
};

// By a system register's CRn: the performance counters, the GIC and the generic timer.
static LockUse arm_system_register(unsigned crn)
{
    return crn == 9 || crn == 12 || crn == 14 ? LOCK_TAKEN : LOCK_ENDS_BLOCK;
}

static LockUse a64_lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t word = instruction_word(code, length);
    if ((word & 0xffd80000) == 0xd5180000) // mrs, msr
        return arm_system_register(instruction_field(word, 12, 4));
    if ((word & 0xffc00000) == 0xd5000000)
        return LOCK_ENDS_BLOCK;
    bool single_access = (word & 0x3e000000) == 0x38000000;
    return single_access && instruction_field(word, 5, 5) != 31 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
}

// Arm and Thumb encode these alike.
static LockUse coprocessor_use(uint32_t word)
{
    if ((word & 0x0f000f10) == 0x0e000f10) // mrc, mcr
        return arm_system_register(instruction_field(word, 16, 4));
    if ((word & 0x0fe00f00) == 0x0c400f00) // mrrc, mcrr
        return arm_system_register(instruction_field(word, 0, 4));
    return LOCK_UNUSED;
}

static LockUse arm_access(unsigned base)
{
    return base == 13 || base == 15 ? LOCK_UNUSED : LOCK_IF_NOT_RAM;
}

static LockUse arm_lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t word = instruction_word(code, length);
    if (instruction_field(word, 28, 4) == 15 ||
        (word & 0x0db0f000) == 0x0120f000) // barriers, cps, msr
        return LOCK_ENDS_BLOCK;
    bool single_access = instruction_field(word, 25, 3) == 2 || (word & 0x0e000010) == 0x06000000;
    return single_access ? arm_access(instruction_field(word, 16, 4)) : coprocessor_use(word);
}

static LockUse thumb_lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t halves = instruction_word(code, length);
    uint32_t first = halves & 0xffff;
    if ((first & 0xffe0) == 0xb660 || (first & 0xffc0) == 0xf380) // cps; msr, barriers
        return LOCK_ENDS_BLOCK;
    if (length == 2)
        return first >= 0x5000 && first < 0x9000 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
    if ((first & 0xfe00) == 0xf800)
        return arm_access(instruction_field(first, 0, 4));
    return first >> 12 == 0xe ? coprocessor_use(first << 16 | halves >> 16) : LOCK_UNUSED;
}

static bool a64_may_be_vector(uint64_t address, const Instruction *first)
{
    return address % A64_VECTOR_BYTES == 0;
}

// A vector has room for one instruction.
static bool arm_may_be_vector(uint64_t address, const Instruction *first)
{
    return first && !first->conditional &&
           (first->flow == FLOW_JUMP || first->flow == FLOW_JUMP_INDIRECT);
}

// Zeros, the nops of A64, Arm and Thumb, and lld's filler.
static bool is_padding(const uint8_t *code, unsigned length)
{
    uint32_t word = instruction_word(code, length);
    return word == 0 || word == 0xd503201f || word == 0xe320f000 || word == 0xbf00 ||
           word == 0x46c0 || word == 0xd4d4d4d4 || word == 0xd4d4;
}

static bool has_exidx(Image *image)
{
    Exidx exidx;
    return exidx_open(image, &exidx);
}

static bool rule_from_exidx(Image *image, uint64_t address, Isa isa, Rule *rule)
{
    Exidx exidx;
    return exidx_open(image, &exidx) && exidx_rule(&exidx, address, isa, rule);
}

static bool has_pdata(Image *image)
{
    return pdata_open(image_file(image), &(Pdata){0});
}

static bool rule_from_pdata(Image *image, uint64_t address, Isa isa, Rule *rule)
{
    Pdata pdata;
    return pdata_open(image_file(image), &pdata) && xdata_rule(&pdata, address, rule);
}

static const RuleHooks rule_hooks_64 = {.has_body_table = has_pdata,
                                        .body_rule = rule_from_pdata,
                                        .is_vector_table = vector_table_holds};
static const RuleHooks rule_hooks_32 = {.has_body_table = has_exidx, .body_rule = rule_from_exidx};

const IsaTools tools_a64 = {
    .name = "AArch64",
    .elf = &elf_64,
    .word_bytes = 8,
    .powers_off_by_call = true,
    .rule_hooks = &rule_hooks_64,
    .faults = &faults_aarch64,
    .llvm_flags = {"--mattr=+v8.7a,+crypto,+sve2,+mte"},
    .gnu_prefixes = {"aarch64-linux-gnu-", "aarch64-none-elf-", "aarch64-elf-"},
    .lock_use = a64_lock_use,
    .may_be_vector = a64_may_be_vector,
    .is_padding = is_padding,
};

#define AARCH32(triple)                                                                        \
    .elf = &elf_32, .word_bytes = 4, .powers_off_by_call = true, .rule_hooks = &rule_hooks_32, \
    .faults = &faults_aarch32, .llvm_flags = {"--triple=" triple, "--mattr=+crc,+crypto"},     \
    .gnu_prefixes = {"arm-linux-gnueabihf-", "arm-linux-gnueabi-", "arm-none-eabi-"},          \
    .is_padding = is_padding, .has_literal_pools = true

const IsaTools tools_arm = {
    AARCH32("armv8a"),
    .name = "Arm",
    .mapping_symbol = 'a',
    .vector_target = fault_arm_vector_target,
    .lock_use = arm_lock_use,
    .may_be_vector = arm_may_be_vector,
    .inline_data = arm_inline_data,
};

const IsaTools tools_thumb = {
    AARCH32("thumbv8a"),        .name = "Thumb",
    .mapping_symbol = 't',      .gnu_flag = "-Mforce-thumb",
    .lock_use = thumb_lock_use, .inline_data = thumb_inline_data,
    .calls_may_jump = true,
};
