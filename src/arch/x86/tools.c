// x86's IsaTools.
#include <elf.h>

#include "arch/isa_tools.h"
#include "arch/x86/encoding.h"
#include "arch/x86/orc.h"
#include "arch/x86/retpoline.h"
#include "arch/x86/unwind_info.h"
#include "arch/x86/x86.h"

static const RelocationKind relocations_64[] = {
    {R_X86_64_64, 64, RELOCATE_SET},
    {R_X86_64_32, 32, RELOCATE_SET},
    {R_X86_64_32S, 32, RELOCATE_SET},
    {R_X86_64_PC32, 32, RELOCATE_SET_RELATIVE},
    {R_X86_64_PLT32, 32, RELOCATE_SET_RELATIVE},
    {R_X86_64_PC64, 64, RELOCATE_SET_RELATIVE},
    {0},
};

static const RelocationKind relocations_32[] = {
    {R_386_32, 32, RELOCATE_SET},
    {R_386_PC32, 32, RELOCATE_SET_RELATIVE},
    {R_386_PLT32, 32, RELOCATE_SET_RELATIVE},
    {0},
};

// Linux replaces whole branches to its tracer, thunks and hypervisor hooks as it loads a module.
static size_t branch_opcode_bytes(const uint8_t *code, uint64_t field)
{
    uint8_t last = field >= 1 ? code[field - 1] : 0;
    uint8_t first = field >= 2 ? code[field - 2] : 0;
    if (last == 0xe8 || last == 0xe9)
        return first == 0x2e ? 2 : 1;
    bool is_conditional = first == 0x0f && (last & 0xf0) == 0x80;
    bool is_indirect = first == 0xff && (last == 0x15 || last == 0x25);
    return is_conditional || is_indirect ? 2 : 0;
}

static const ElfMachine elf_32 = {
    .number = EM_386,
    .name = "i386",
    .isa_32 = ISA_X86_32,
    .isa_64 = ISA_X86_32,
    .other_isa = ISA_X86_16,
    .has_unmarked_modes = true,
    .relocations = relocations_32,
    .rewritten_before = branch_opcode_bytes,
};

static const ElfMachine elf_64 = {
    .number = EM_X86_64,
    .add_listed_starts = pdata_add_starts,
    .name = "x86-64",
    .isa_32 = ISA_X86_64,
    .isa_64 = ISA_X86_64,
    .other_isa = ISA_COUNT,
    .has_unmarked_modes = true,
    .relocations = relocations_64,
    .rewritten_before = branch_opcode_bytes,
    .boot_image = {MAGIC(0x202, "HdrS"), "a bzImage (a compressed x86 kernel)"},
};

static LockUse move_lock_use(const X86Encoding *encoding)
{
    bool on_stack = encoding->rm == X86_SP || encoding->rm == X86_BP;
    return encoding->in_memory && !on_stack ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
}

static LockUse lock_use(Isa isa, const uint8_t *code, size_t length)
{
    X86Encoding encoding;
    if (!x86_encoding_parse(isa, code, length, 0, &encoding) || encoding.vector)
        return LOCK_UNUSED;
    switch (encoding.map << 8 | encoding.opcode) {
    case 0x6c ... 0x6f: // ins, outs
    case 0xe4 ... 0xe7: // in, out
    case 0xec ... 0xef:
        return LOCK_TAKEN;
    case 0x120: // mov from and to a control register; cr8 belongs to the APIC
    case 0x122:
        return encoding.reg == 8 ? LOCK_TAKEN : LOCK_ENDS_BLOCK;
    case 0x88 ... 0x8b:
    case 0xc6 ... 0xc7:
    case 0x1b6 ... 0x1b7: // movzx
        return move_lock_use(&encoding);
    case 0xa0 ... 0xa3: // mov at an absolute address
        return LOCK_IF_NOT_RAM;
    case 0x8e:          // mov to a segment register
    case 0x90:          // pause
    case 0x9d:          // popf
    case 0xa4 ... 0xa7: // string instructions
    case 0xaa ... 0xaf:
    case 0xfb:            // sti
    case 0x100 ... 0x101: // invlpg, stac, clac and their kin
    case 0x130 ... 0x132: // wrmsr, rdtsc, rdmsr
        return LOCK_ENDS_BLOCK;
    default:
        return LOCK_UNUSED;
    }
}

static bool is_padding(const uint8_t *code, unsigned length)
{
    for (; length > 1 && (code[0] == 0x66 || code[0] == 0x2e); length--)
        code++;
    if (length == 1)
        return code[0] == 0x90 || code[0] == 0xcc;
    // 32-bit code is padded with lea 0(%esi),%esi and the like.
    return (code[0] == 0x0f && code[1] == 0x1f) ||
           (code[0] == 0x8d && code[length - 1] == 0 && (code[1] & 0x37) >= 0x34);
}

// Where reset and INIT leave a vCPU. A gdbstub does not show CS's base, which gives the second.
static bool is_reset_vector(uint64_t pc)
{
    return pc == 0xfffffff0 || pc == 0xffff0;
}

static bool has_pdata(Image *image)
{
    return pdata_open(image_file(image), &(Pdata){0});
}

static bool rule_from_pdata(Image *image, uint64_t address, Isa isa, Rule *rule)
{
    Pdata pdata;
    return pdata_open(image_file(image), &pdata) && unwind_info_rule(&pdata, address, rule);
}

static const RuleHooks rule_hooks_64 = {
    .has_body_table = has_pdata,
    .body_rule = rule_from_pdata,
    .orc = &(const OrcReader){orc_table_new, orc_table_free, orc_table_rule},
    .thunk_rule = retpoline_rule,
    .may_be_thunk_jump = retpoline_may_jump,
    .thunk_jump_rule = retpoline_jump_rule,
};

// Of the waits, only the one-byte hlt sleeps through an interrupt that is masked.
#define ALL_MODES                                                                            \
    .masked_halt_bytes = 1, .firmware_parks_paged = true, .faults = &faults_x86,             \
    .gnu_prefixes = {"x86_64-linux-gnu-", "x86_64-elf-", "i686-elf-"}, .lock_use = lock_use, \
    .is_padding = is_padding, .zeros_decode = true

const IsaTools tools_x86_16 = {
    ALL_MODES,
    .name = "16-bit x86",
    .elf = &elf_32,
    .word_bytes = 4,
    .is_reset_vector = is_reset_vector,
    .llvm_flags = {"--triple=i386-unknown-unknown-code16"},
    .gnu_flag = "-Mi8086",
};

const IsaTools tools_x86_32 = {ALL_MODES, .name = "32-bit x86", .elf = &elf_32, .word_bytes = 4};

const IsaTools tools_x86_64 = {ALL_MODES, .name = "x86-64", .elf = &elf_64, .word_bytes = 8,
                               .rule_hooks = &rule_hooks_64};
