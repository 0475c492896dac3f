#include "arch/riscv/riscv.h"

#include "arch/cpu_env.h"

#include <elf.h>

enum {
    RAW_PC,
    RAW_PRIVILEGE,
    RAW_VIRTUAL,
    RAW_SATP,
    RAW_MSTATUS,
    RAW_MIE,
    RAW_SEPC,
    RAW_MEPC,
    RAW_SSCRATCH,
    RAW_MSCRATCH,
    RAW_STVEC,
    RAW_MTVEC,
    RAW_SCAUSE,
    RAW_MCAUSE,
    RAW_GENERAL,
    RAW_COUNT = RAW_GENERAL + GENERAL_REGISTERS,
};

#define GENERAL(number, name) [RAW_GENERAL + (number)] = {{name}, {"x" #number "/" name}}

static const RegisterName registers[RAW_COUNT] = {
    [RAW_PC] = {{"pc"}, {"pc"}},
    [RAW_PRIVILEGE] = {{"priv"}, {"priv"}, .dump_letters = "USHM"},
    [RAW_VIRTUAL] = {{NULL}, {"V"}},
    [RAW_SATP] = {{"satp"}, {"satp"}},
    [RAW_MSTATUS] = {{"mstatus"}, {"mstatus"}},
    [RAW_MIE] = {{"mie"}, {"mie"}},
    [RAW_SEPC] = {{"sepc"}, {"sepc"}},
    [RAW_MEPC] = {{"mepc"}, {"mepc"}},
    [RAW_SSCRATCH] = {{"sscratch"}, {"sscratch"}},
    [RAW_MSCRATCH] = {{"mscratch"}, {"mscratch"}},
    [RAW_STVEC] = {{"stvec"}, {"stvec"}},
    [RAW_MTVEC] = {{"mtvec"}, {"mtvec"}},
    [RAW_SCAUSE] = {{"scause"}, {"scause"}},
    [RAW_MCAUSE] = {{"mcause"}, {"mcause"}},
    GENERAL(1, "ra"),
    GENERAL(2, "sp"),
    GENERAL(3, "gp"),
    GENERAL(4, "tp"),
    GENERAL(5, "t0"),
    GENERAL(6, "t1"),
    GENERAL(7, "t2"),
    [RAW_GENERAL + RISCV_FP] = {{"fp", "s0"}, {"x8/s0"}},
    GENERAL(9, "s1"),
    GENERAL(10, "a0"),
    GENERAL(11, "a1"),
    GENERAL(12, "a2"),
    GENERAL(13, "a3"),
    GENERAL(14, "a4"),
    GENERAL(15, "a5"),
    GENERAL(16, "a6"),
    GENERAL(17, "a7"),
    GENERAL(18, "s2"),
    GENERAL(19, "s3"),
    GENERAL(20, "s4"),
    GENERAL(21, "s5"),
    GENERAL(22, "s6"),
    GENERAL(23, "s7"),
    GENERAL(24, "s8"),
    GENERAL(25, "s9"),
    GENERAL(26, "s10"),
    GENERAL(27, "s11"),
    GENERAL(28, "t3"),
    GENERAL(29, "t4"),
    GENERAL(30, "t5"),
    GENERAL(31, "t6"),
};

enum {
    MODE_USER,
    MODE_SUPERVISOR,
    MODE_MACHINE = 3
};

#define PRIVILEGE_MODE 3U
#define PRIVILEGE_VIRTUAL 4U
#define STATUS_SIE (1U << 1)
#define STATUS_MIE (1U << 3)
// A reserved bit, set here for a rule that reaches no mret or sret to tell which field counts.
#define STATUS_OF_MACHINE_MODE (1U << 4)
#define STATUS_SPP (1U << 8)
#define STATUS_MPP (3U << 11)
#define STATUS_FROM_SUPERVISOR (1U << 11)
#define SATP_MODE_SV39 8
#define SATP_MODE_SV57 10
#define FIRST_ECALL_CAUSE 8
#define LAST_ECALL_CAUSE 11
#define THREAD_POINTER 4
#define WFI 0x10500073

static Mmu read_mmu(uint64_t satp, Isa isa)
{
    if (isa == ISA_RV32)
        return (Mmu){satp >> 31 & 1, RISCV_PAGING_SV32, {(satp & 0x3fffff) * PAGE_BYTES}};
    unsigned mode = satp >> 60;
    bool defined = mode >= SATP_MODE_SV39 && mode <= SATP_MODE_SV57;
    return (Mmu){mode != 0,
                 defined ? RISCV_PAGING_SV39 + mode - SATP_MODE_SV39 : RISCV_PAGING_UNKNOWN,
                 {(satp & UINT64_C(0xfffffffffff)) * PAGE_BYTES}};
}

// The only way out of machine mode is mret, which clears MPP and is pointless before mepc is set.
static bool must_be_machine_mode(const RawRegisters *raw)
{
    return (raw->values[RAW_MSTATUS] & STATUS_MPP) || !raw_registers_has(raw, RAW_SEPC) ||
           (raw_registers_has(raw, RAW_MEPC) && raw->values[RAW_MEPC] == 0);
}

static void read_cause(const RawRegisters *raw, unsigned index, CpuState *state)
{
    uint64_t cause = raw->values[index];
    state->cause_pc = state->registers[REG_TRAP_PC];
    if (!raw_registers_has(raw, index) || !state->cause_pc)
        return;
    if (cause >> (state->isa == ISA_RV32 ? 31 : 63))
        state->cause = CAUSE_INTERRUPT;
    else
        state->cause = cause >= FIRST_ECALL_CAUSE && cause <= LAST_ECALL_CAUSE ? CAUSE_SYSTEM_CALL
                                                                               : CAUSE_FAULT;
}

static bool interpret_in_mode(const RawRegisters *raw, Isa isa, unsigned mode, CpuState *state)
{
    const uint64_t *values = raw->values;
    bool machine = mode == MODE_MACHINE;
    bool enabled = mode == MODE_USER || (values[RAW_MSTATUS] & (machine ? STATUS_MIE : STATUS_SIE));
    bool has_sources = values[RAW_MIE] || !raw_registers_has(raw, RAW_MIE);
    *state = (CpuState){
        .pc = values[RAW_PC],
        .mmu = read_mmu(values[RAW_SATP], isa),
        // A CPU without satp has no MMU, as long as QEMU shows such registers at all.
        .mmu_known = raw_registers_has(raw, RAW_MSTATUS),
        .isa = isa,
        .user = mode == MODE_USER,
        .interrupts_masked = !enabled || !has_sources,
        .cannot_wake = !has_sources,
    };
    if (values[RAW_VIRTUAL] || (values[RAW_PRIVILEGE] & PRIVILEGE_VIRTUAL)) {
        state->mmu = (Mmu){.enabled = true, .format = RISCV_PAGING_UNKNOWN};
        state->mmu_known = false;
    }
    state->space = state->mmu.enabled ? state->mmu.root[0] : 0;
    if (machine && state->mmu_known) {
        state->mmu.for_lower_mode = state->mmu.enabled;
        state->mmu.firmware_start = state->pc - state->pc % FIRMWARE_BYTES;
        state->mmu.enabled = false;
    }
    state->vector = values[machine ? RAW_MTVEC : RAW_STVEC];
    cpu_state_take_general(state, raw, RAW_GENERAL, GENERAL_REGISTERS);
    cpu_state_take(state, REG_TRAP_PC, raw, machine ? RAW_MEPC : RAW_SEPC);
    read_cause(raw, machine ? RAW_MCAUSE : RAW_SCAUSE, state);
    // A kernel has its own use for the register.
    state->thread_pointer = state->user ? values[RAW_GENERAL + THREAD_POINTER] : 0;
    state->kernel_pointer = values[RAW_SSCRATCH];
    cpu_state_take(state, REG_TRAP_STATUS, raw, RAW_MSTATUS);
    state->registers[REG_TRAP_STATUS] |= machine ? STATUS_OF_MACHINE_MODE : 0;
    if (machine && (values[RAW_MSTATUS] & STATUS_MPP) == STATUS_FROM_SUPERVISOR)
        state->lower_trap = (TrapRegisters){values[RAW_SEPC], values[RAW_MSTATUS]};
    cpu_state_take(state, REG_TRAP_SP, raw, machine ? RAW_MSCRATCH : RAW_SSCRATCH);
    return raw_registers_has(raw, RAW_PC);
}

static bool interpret(const RawRegisters *raw, Isa isa, CpuState *state)
{
    unsigned mode = must_be_machine_mode(raw) ? MODE_MACHINE : MODE_SUPERVISOR;
    if (raw_registers_has(raw, RAW_PRIVILEGE))
        mode = raw->values[RAW_PRIVILEGE] & PRIVILEGE_MODE;
    return interpret_in_mode(raw, isa, mode, state);
}

static bool interpret_32(const RawRegisters *raw, CpuState *state)
{
    return interpret(raw, ISA_RV32, state);
}

static bool interpret_64(const RawRegisters *raw, CpuState *state)
{
    return interpret(raw, ISA_RV64, state);
}

// Only user mode can run a user page, and only machine mode an address that is not mapped.
static void infer_privilege(const RawRegisters *raw, Memory *physical, CpuState *state)
{
    if (raw_registers_has(raw, RAW_PRIVILEGE) || !state->mmu.enabled || !state->mmu_known)
        return;
    uint64_t translated;
    uint64_t entry = riscv_find_page(&state->mmu, physical, state->pc, &translated);
    if (entry & RISCV_PAGE_EXECUTABLE) {
        if (entry & RISCV_PAGE_USER)
            interpret_in_mode(raw, state->isa, MODE_USER, state);
        return;
    }
    // With no code at the physical address either, the fetch is about to fault.
    uint64_t code;
    if (memory_read_word(physical, state->pc, 2, &code))
        interpret_in_mode(raw, state->isa, MODE_MACHINE, state);
    else if (!(raw->values[RAW_MSTATUS] & STATUS_SPP))
        interpret_in_mode(raw, state->isa, MODE_USER, state);
}

// A KVM guest has no machine mode, and its supervisor cannot run a user page.
static void infer_kvm_privilege(const RawRegisters *raw, Memory *physical, CpuState *state)
{
    interpret_in_mode(raw, state->isa, MODE_SUPERVISOR, state);
    uint64_t translated;
    if (physical && state->mmu.enabled && state->mmu_known &&
        (riscv_find_page(&state->mmu, physical, state->pc, &translated) & RISCV_PAGE_USER))
        interpret_in_mode(raw, state->isa, MODE_USER, state);
}

// The privilege is the first word to say "machine" after the five ints that describe the ISA: its
// width and the widest, its extensions and all of them, and its width again.
static unsigned find_privilege(const uint8_t *env, unsigned word)
{
    for (unsigned at = 0; at + 64 < CPU_ENV_BYTES; at += sizeof(uint32_t)) {
        uint32_t isa[16];
        memcpy(isa, env + at, sizeof isa);
        if (isa[0] != word / 4 || isa[1] != isa[0] || !isa[2] || isa[3] != isa[2] ||
            isa[4] != isa[0])
            continue;
        for (unsigned i = 5; i < sizeof isa / sizeof *isa; i++) {
            if (isa[i] == MODE_MACHINE)
                return at + i * sizeof *isa;
        }
    }
    return CPU_ENV_BYTES;
}

static void read_old_env(const uint8_t *env, unsigned *memo, CpuState *state)
{
    if (!*memo)
        *memo = find_privilege(env, isa_info(state->isa)->word_bytes);
    state->user = *memo < CPU_ENV_BYTES && env[*memo] == MODE_USER;
}

#define RISCV_ARCH(bits)                                                                      \
    {                                                                                         \
        .name = "riscv" #bits, .gdb_name = "riscv:rv" #bits, .elf_machines = {EM_RISCV},      \
        .endian = ENDIAN_LITTLE, .word_bytes = (bits) / 8, .isa = ISA_RV##bits,               \
        .registers = registers, .register_count = RAW_COUNT, .halt_codes = {WFI},             \
        .interpret = interpret_##bits, .translate = riscv_translate,                          \
        .infer_privilege = infer_privilege, .fields = &fields_riscv##bits,                    \
        .first_general = RAW_GENERAL, .task_registers = {{"sscratch", STATE_KERNEL_POINTER}}, \
        .read_old_env = read_old_env, .old_env_tells_user = true,                             \
        .kvm_limits = {.privilege_since = {11, 1}, .infer_privilege = infer_kvm_privilege},   \
    }

const Arch arch_riscv32 = RISCV_ARCH(32);
const Arch arch_riscv64 = RISCV_ARCH(64);

static bool leave_trap(uint64_t status, Resumption *resumption)
{
    resumption->user =
        !(status &
          (status & (RISCV_STATUS_FOR_MRET | STATUS_OF_MACHINE_MODE) ? STATUS_MPP : STATUS_SPP));
    return true;
}

// In the vectored mode each interrupt has an entry of one instruction.
static TrapEntries trap_entries(uint64_t vector)
{
    return (TrapEntries){vector & ~UINT64_C(3), vector & 1 ? 32 : 1, 4};
}

// The exceptions are the landing pad and the shadow stack's operations.
static bool cannot_fault(const uint8_t *code, size_t size)
{
    uint32_t word = instruction_word(code, size);
    unsigned function = word >> 13 & 7;
    switch (word & 3) {
    case 0:
        return function == 0;
    case 1:
        return function <= 4 && (word & 0xf07f) != 0x6001;
    case 2:
        return function == 0 || function == 4;
    default:
        return opcode_among(word & 0x7f, "\x13\x17\x1b\x33\x37\x3b") && (word & 0xfff) != 0x017;
    }
}

// sp, gp, tp, and s0 to s11.
#define KEPT_BY_CALLS 0x0ffc031cU

// The frame pointer holds the caller's stack pointer, and the record lies just below it.
#define RISCV_ISA(word)                                                                        \
    {                                                                                          \
        .word_bytes = (word), .alignment = 2, .general_count = 32,                             \
        .machine = {RISCV_SP,       RISCV_FP,        RISCV_RA,                                 \
                    RISCV_T0,       MACHINE_TRAP_PC, MACHINE_TRAP_STATUS,                      \
                    MACHINE_TRAP_SP},                                                          \
        .kept_by_calls = KEPT_BY_CALLS, .record_register = REG_FP, .record_link = -2 * (word), \
        .record_return = -(word), .record_caller_sp = 0, .decode = riscv_decode,               \
        .leave_trap = leave_trap, .trap_entries = trap_entries, .cannot_fault = cannot_fault,  \
        .traps_share_entry = true,                                                             \
    }

const IsaInfo isa_rv32 = RISCV_ISA(4);
const IsaInfo isa_rv64 = RISCV_ISA(8);
