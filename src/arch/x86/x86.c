#include "arch/x86/x86.h"

#include <elf.h>

#include "arch/x86/encoding.h"
#include "arch/x86/raw_registers.h"

static const RegisterName registers[RAW_COUNT] = {
    [RAW_IP] = {{"rip", "eip"}, {"RIP", "EIP"}},
    [RAW_FLAGS] = {{"eflags"}, {"RFL", "EFL"}},
    [RAW_CS] = {{"cs"}, {"CS"}},
    [RAW_SS] = {{"ss"}, {"SS"}},
    [RAW_CR0] = {{"cr0"}, {"CR0"}},
    [RAW_CR3] = {{"cr3"}, {"CR3"}},
    [RAW_CR4] = {{"cr4"}, {"CR4"}},
    [RAW_EFER] = {{"efer"}, {"EFER"}},
    [RAW_CS_BASE] = {{NULL}, {"CS"}, 1},
    [RAW_CS_FLAGS] = {{NULL}, {"CS"}, 3},
    [RAW_SS_BASE] = {{NULL}, {"SS"}, 1},
    [RAW_FS_BASE] = {{"fs_base"}, {"FS"}, 1},
    [RAW_GS_BASE] = {{"gs_base"}, {"GS"}, 1},
    [RAW_SWAPPED_GS_BASE] = {{"k_gs_base"}},
    [RAW_HALTED] = {{NULL}, {"HLT"}},
    [RAW_GENERAL] = {{"rax", "eax"}, {"RAX", "EAX"}},
    {{"rcx", "ecx"}, {"RCX", "ECX"}},
    {{"rdx", "edx"}, {"RDX", "EDX"}},
    {{"rbx", "ebx"}, {"RBX", "EBX"}},
    {{"rsp", "esp"}, {"RSP", "ESP"}},
    {{"rbp", "ebp"}, {"RBP", "EBP"}},
    {{"rsi", "esi"}, {"RSI", "ESI"}},
    {{"rdi", "edi"}, {"RDI", "EDI"}},
    {{"r8"}, {"R8"}},
    {{"r9"}, {"R9"}},
    {{"r10"}, {"R10"}},
    {{"r11"}, {"R11"}},
    {{"r12"}, {"R12"}},
    {{"r13"}, {"R13"}},
    {{"r14"}, {"R14"}},
    {{"r15"}, {"R15"}},
};

#define CR0_PROTECTED (UINT64_C(1) << 0)
#define CR0_PAGING (UINT64_C(1) << 31)
#define CR4_LARGE_PAGES (1U << 4)
#define CR4_PAE (1U << 5)
#define CR4_5_LEVEL (1U << 12)
#define EFER_LONG_ACTIVE (1U << 10)
#define FLAGS_INTERRUPTS (1U << 9)
#define FLAGS_VM86 (1U << 17)
#define MAX_CODE_SELECTOR 0x1000
#define CR3_ADDRESS UINT64_C(0x000fffffffffffe0)

static bool has_real_segments(const uint64_t *raw)
{
    return !(raw[RAW_CR0] & CR0_PROTECTED) || (raw[RAW_FLAGS] & FLAGS_VM86);
}

static Isa code_size(const RawRegisters *registers_read)
{
    const uint64_t *raw = registers_read->values;
    bool long_mode = raw[RAW_EFER] & EFER_LONG_ACTIVE;
    if (has_real_segments(raw))
        return ISA_X86_16;
    // Only the dump shows the code segment; without it, assume the mode's native size.
    if (!raw_registers_has(registers_read, RAW_CS_FLAGS))
        return long_mode ? ISA_X86_64 : ISA_X86_32;
    if (long_mode && (raw[RAW_CS_FLAGS] & SEGMENT_64_BIT))
        return ISA_X86_64;
    return raw[RAW_CS_FLAGS] & SEGMENT_32_BIT ? ISA_X86_32 : ISA_X86_16;
}

static uint64_t segment_base(const RawRegisters *raw, unsigned base, unsigned selector)
{
    if (raw_registers_has(raw, base))
        return raw->values[base];
    return has_real_segments(raw->values) ? raw->values[selector] << 4 : 0;
}

static Mmu read_mmu(const uint64_t *raw)
{
    Mmu mmu = {.enabled = raw[RAW_CR0] & CR0_PAGING, .root = {raw[RAW_CR3] & CR3_ADDRESS}};
    if (raw[RAW_EFER] & EFER_LONG_ACTIVE)
        mmu.format = raw[RAW_CR4] & CR4_5_LEVEL ? X86_PAGING_5_LEVEL : X86_PAGING_4_LEVEL;
    else if (raw[RAW_CR4] & CR4_PAE)
        mmu.format = X86_PAGING_PAE;
    else
        mmu.format = raw[RAW_CR4] & CR4_LARGE_PAGES ? X86_PAGING_32_PSE : X86_PAGING_32;
    if (mmu.format != X86_PAGING_PAE)
        mmu.root[0] = PAGE_START(mmu.root[0]);
    return mmu;
}

// A kernel swaps its base in a few instructions after a trap, and out again before it returns.
// Some kernels leave theirs in place throughout, and the other is then 0.
static uint64_t kernel_gs_base(const RawRegisters *raw, const CpuState *state)
{
    uint64_t current = raw->values[RAW_GS_BASE];
    uint64_t swapped = raw->values[RAW_SWAPPED_GS_BASE];
    if (state->user)
        return swapped || !raw_registers_has(raw, RAW_SWAPPED_GS_BASE) ? swapped : current;
    if (state->pc >> 63)
        return current >> 63 ? current : swapped >> 63 ? swapped : 0;
    return current ? current : swapped;
}

static bool interpret(const RawRegisters *registers_read, CpuState *state)
{
    const uint64_t *raw = registers_read->values;
    Isa isa = code_size(registers_read);
    *state = (CpuState){
        .mmu = read_mmu(raw),
        .mmu_known = raw_registers_has(registers_read, RAW_CR3),
        .isa = isa,
        .thread_pointer = isa == ISA_X86_64 ? raw[RAW_FS_BASE] : 0,
        .user = has_real_segments(raw) ? raw[RAW_FLAGS] & FLAGS_VM86 : (raw[RAW_CS] & 3) == 3,
        .interrupts_masked = !(raw[RAW_FLAGS] & FLAGS_INTERRUPTS),
        .halted = raw[RAW_HALTED],
        .halted_known = raw_registers_has(registers_read, RAW_HALTED),
    };
    cpu_state_take_general(state, registers_read, RAW_GENERAL, isa == ISA_X86_64 ? 16 : 8);
    if (isa != ISA_X86_64) {
        state->code_base = segment_base(registers_read, RAW_CS_BASE, RAW_CS);
        state->stack_base = segment_base(registers_read, RAW_SS_BASE, RAW_SS);
    }
    state->pc = isa == ISA_X86_64 ? raw[RAW_IP] : (uint32_t)(state->code_base + raw[RAW_IP]);
    state->space = state->mmu.enabled ? state->mmu.root[0] : 0;
    state->kernel_pointer = kernel_gs_base(registers_read, state);
    return raw_registers_has(registers_read, RAW_IP);
}

// The flags by which QEMU translates follow the general registers, five more words and two ints.
static void read_old_flags(const uint8_t *flags, CpuState *state)
{
    state->user = (flags[0] & 3) == 3;
    state->isa = flags[1] & 0x80 ? ISA_X86_64 : flags[0] & 0x10 ? ISA_X86_32 : ISA_X86_16;
}

static void read_old_env_64(const uint8_t *env, unsigned *memo, CpuState *state)
{
    read_old_flags(env + (16 + 5) * sizeof(uint64_t) + 8, state);
}

static void read_old_env_32(const uint8_t *env, unsigned *memo, CpuState *state)
{
    read_old_flags(env + (8 + 5) * sizeof(uint32_t) + 8, state);
}

const Arch arch_x86_64 = {
    .name = "x86_64",
    .gdb_name = "i386:x86-64",
    .elf_machines = {EM_X86_64, EM_386},
    .endian = ENDIAN_LITTLE,
    .word_bytes = 8,
    .isa = ISA_X86_64,
    .registers = registers,
    .register_count = RAW_COUNT,
    .halt_codes = {0xf4, 0xc9010f},
    .interpret = interpret,
    .translate = x86_translate,
    .undo_isolation = x86_undo_isolation,
    .first_general = RAW_GENERAL,
    .task_registers = {{"gs_base", STATE_KERNEL_POINTER}, {"fs_base", STATE_THREAD_POINTER}},
    .fields = &fields_x86_64,
    .read_old_env = read_old_env_64,
    .old_env_tells_user = true,
    .kvm = &x86_kvm_ops,
    .kvm_limits = {.breakpoints = 4, .reports_halt = true, .may_have_pit = true},
};

const Arch arch_i386 = {
    .name = "i386",
    .gdb_name = "i386",
    .elf_machines = {EM_386},
    .endian = ENDIAN_LITTLE,
    .word_bytes = 4,
    .isa = ISA_X86_32,
    .registers = registers,
    .register_count = RAW_COUNT,
    .halt_codes = {0xf4, 0xc9010f},
    .interpret = interpret,
    .translate = x86_translate,
    .first_general = RAW_GENERAL,
    .fields = &fields_i386,
    .read_old_env = read_old_env_32,
    .old_env_tells_user = true,
    .kvm = &x86_kvm_ops,
    .kvm_limits = {.breakpoints = 4, .reports_halt = true, .may_have_pit = true},
};

static bool leave_real_mode_trap(uint64_t selector, Resumption *resumption)
{
    resumption->code_base = selector << 4;
    return true;
}

static bool leave_trap(uint64_t selector, Resumption *resumption)
{
    resumption->user = (selector & 3) == 3;
    resumption->uses_trap_sp = resumption->user && resumption->isa == ISA_X86_32;
    return selector != 0 && selector < MAX_CODE_SELECTOR;
}

#define ALL_MODES(word, alt, trap_pc, kept)                                                       \
    .word_bytes = (word), .alignment = 1, .general_count = (word) == 8 ? 16 : 8,                  \
    .calls_push = true,                                                                           \
    .machine = {X86_SP, X86_BP, MACHINE_UNKNOWN, alt, trap_pc, MACHINE_UNKNOWN, MACHINE_UNKNOWN}, \
    .kept_by_calls = 1U << X86_SP | 1U << X86_BP | 1U << X86_BX | (kept),                         \
    .record_register = REG_FP, .record_return = (word), .record_caller_sp = 2 * (word),           \
    .decode = x86_decode, .trap_hooks = &x86_trap_hooks, .cannot_fault = x86_cannot_fault,        \
    .repeats = x86_repeats, .may_follow_repeat = x86_may_follow_repeat, .page_end_bytes = 15

const IsaInfo isa_x86_16 = {
    ALL_MODES(2, X86_CX, MACHINE_UNKNOWN, 0),
    .leave_trap = leave_real_mode_trap,
    .segmented = true,
};

const IsaInfo isa_x86_32 = {
    ALL_MODES(4, X86_CX, MACHINE_UNKNOWN, 1U << X86_SI | 1U << X86_DI),
    .leave_trap = leave_trap,
    .gate_number_word = 2,
    .dwarf_return_column = 8,
    .may_be_narrower = true,
    .narrower_isa = ISA_X86_16,
    .patched_branch_bytes = x86_patched_branch_bytes,
};

static const uint8_t dwarf_registers_64[] = {0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15};

// `syscall` leaves its return address in rcx.
const IsaInfo isa_x86_64 = {
    ALL_MODES(8, X86_R10, X86_CX, 0xf000U),
    .leave_trap = leave_trap,
    .gate_number_word = 2,
    .dwarf_registers = dwarf_registers_64,
    .dwarf_return_column = 16,
    .may_be_narrower = true,
    .narrower_isa = ISA_X86_32,
    .patched_branch_bytes = x86_patched_branch_bytes,
};
