#include <elf.h>

#include "arch/arm/arm_cpu.h"
#include "arch/arm/raw_aarch64.h"

// In AArch32 the dump shows the first fifteen under their 32-bit names.
#define GENERAL(number, padded) [RAW_GENERAL + (number)] = {{"x" #number}, {"X" padded, "R" padded}}
#define WIDE_ONLY(number) [RAW_GENERAL + (number)] = {{"x" #number}, {"X" #number}}

static const RegisterName registers[RAW_COUNT] = {
    [RAW_PC] = {{"pc"}, {"PC", "R15"}},
    [RAW_SP] = {{"sp"}, {"SP"}},
    [RAW_PSTATE] = {{"cpsr"}, {"PSTATE"}},
    [RAW_PSR] = {{NULL}, {"PSR"}},
    [RAW_SP_EL0] = {{"SP_EL0"}},
    [RAW_TPIDR_EL0] = {{"TPIDR_EL0"}},
    [RAW_TPIDR_EL1] = {{"TPIDR_EL1"}},
    [RAW_TPIDR_EL2] = {{"TPIDR_EL2"}},
    [RAW_HCR] = {{"HCR_EL2"}},
    [RAW_VTTBR] = {{"VTTBR_EL2"}},
    [RAW_VTCR] = {{"VTCR_EL2"}},
    [RAW_ELR] = {{"ELR_EL1"}},
    [RAW_ELR + 1] = {{"ELR_EL2"}},
    [RAW_ELR + 2] = {{"ELR_EL3"}},
    [RAW_SPSR] = {{"SPSR_EL1"}},
    [RAW_SPSR + 1] = {{"SPSR_EL2"}},
    [RAW_SPSR + 2] = {{"SPSR_EL3"}},
    [RAW_SCTLR] = {{"SCTLR_EL1", "SCTLR"}},
    [RAW_SCTLR + 1] = {{"SCTLR_EL2"}},
    [RAW_SCTLR + 2] = {{"SCTLR_EL3"}},
    [RAW_TCR] = {{"TCR_EL1"}},
    [RAW_TCR + 1] = {{"TCR_EL2"}},
    [RAW_TCR + 2] = {{"TCR_EL3"}},
    [RAW_TTBR0] = {{"TTBR0_EL1"}},
    [RAW_TTBR0 + 1] = {{"TTBR0_EL2"}},
    [RAW_TTBR0 + 2] = {{"TTBR0_EL3"}},
    [RAW_TTBR1] = {{"TTBR1_EL1"}},
    [RAW_TTBR1 + 1] = {{"TTBR1_EL2"}},
    [RAW_VBAR] = {{"VBAR_EL1", "VBAR"}},
    [RAW_VBAR + 1] = {{"VBAR_EL2"}},
    [RAW_VBAR + 2] = {{"VBAR_EL3"}},
    GENERAL(0, "00"),
    GENERAL(1, "01"),
    GENERAL(2, "02"),
    GENERAL(3, "03"),
    GENERAL(4, "04"),
    GENERAL(5, "05"),
    GENERAL(6, "06"),
    GENERAL(7, "07"),
    GENERAL(8, "08"),
    GENERAL(9, "09"),
    GENERAL(10, "10"),
    GENERAL(11, "11"),
    GENERAL(12, "12"),
    GENERAL(13, "13"),
    GENERAL(14, "14"),
    WIDE_ONLY(15),
    WIDE_ONLY(16),
    WIDE_ONLY(17),
    WIDE_ONLY(18),
    WIDE_ONLY(19),
    WIDE_ONLY(20),
    WIDE_ONLY(21),
    WIDE_ONLY(22),
    WIDE_ONLY(23),
    WIDE_ONLY(24),
    WIDE_ONLY(25),
    WIDE_ONLY(26),
    WIDE_ONLY(27),
    WIDE_ONLY(28),
    WIDE_ONLY(29),
    WIDE_ONLY(30),
};

#define PSTATE_LEVEL(pstate) ((unsigned)((pstate) >> 2) & 3)
#define PSTATE_AARCH32 (1U << 4)
#define PSTATE_IRQ_MASKED (1U << 7)
#define SCTLR_MMU 1U
#define HCR_STAGE_2 1U
#define HCR_TRAP_GENERAL (UINT64_C(1) << 27)
#define HCR_EL1_AARCH64 (UINT64_C(1) << 31)
#define HCR_HOST (UINT64_C(1) << 34)
#define TTBR_ADDRESS UINT64_C(0x0000fffffffffffe)

static void read_mmu(const RawRegisters *registers_read, unsigned level, CpuState *state)
{
    const uint64_t *raw = registers_read->values;
    bool host = raw[RAW_HCR] & HCR_HOST;
    if (level == 0)
        level = host && (raw[RAW_HCR] & HCR_TRAP_GENERAL) ? 2 : 1;
    unsigned bank = level - 1;
    bool two_ranges = level == 1 || (level == 2 && host);
    Mmu *mmu = &state->mmu;
    *mmu = (Mmu){
        .enabled = raw[RAW_SCTLR + bank] & SCTLR_MMU,
        .format = two_ranges ? ARM_PAGING_64_TWO_RANGES : ARM_PAGING_64_ONE_RANGE,
        .root = {raw[RAW_TTBR0 + bank] & TTBR_ADDRESS,
                 two_ranges ? raw[RAW_TTBR1 + bank] & TTBR_ADDRESS : 0},
        .control = raw[RAW_TCR + bank],
    };
    state->mmu_known = raw_registers_has(registers_read, RAW_SCTLR + bank);
    state->space = mmu->enabled ? mmu->root[0] : 0;
    if (two_ranges)
        state->kernel_pointer = raw[RAW_TPIDR_EL1 + bank];
    if (level == 1 && (raw[RAW_HCR] & HCR_STAGE_2)) {
        mmu->stage2_root = raw[RAW_VTTBR] & TTBR_ADDRESS;
        mmu->stage2_control = raw[RAW_VTCR];
        mmu->format = mmu->enabled ? mmu->format : ARM_PAGING_64_STAGE_2;
        mmu->enabled = true;
    }
}

static void interpret_aarch64(const RawRegisters *raw, CpuState *state)
{
    uint64_t pstate = raw->values[RAW_PSTATE];
    unsigned level = PSTATE_LEVEL(pstate);
    state->isa = ISA_A64;
    cpu_state_take_general(state, raw, RAW_GENERAL, 31);
    cpu_state_take(state, REG_SP, raw, RAW_SP);
    state->user = level == 0;
    state->thread_pointer = raw->values[RAW_TPIDR_EL0];
    state->interrupts_masked = pstate & PSTATE_IRQ_MASKED;
    read_mmu(raw, level, state);
    if (level > 0) {
        state->vector = raw->values[RAW_VBAR + level - 1];
        cpu_state_take(state, REG_TRAP_PC, raw, RAW_ELR + level - 1);
        cpu_state_take(state, REG_TRAP_STATUS, raw, RAW_SPSR + level - 1);
        cpu_state_take(state, REG_TRAP_SP, raw, RAW_SP_EL0);
        // After a return to AArch32, the registers stay as that return found them.
        state->maybe_stale = state->registers[REG_TRAP_STATUS] & PSTATE_AARCH32;
    }
}

static void interpret_aarch32(const RawRegisters *raw, CpuState *state)
{
    arm_apply_status(raw->values[RAW_PSR], state);
    cpu_state_take_general(state, raw, RAW_GENERAL, 15);
    // The tables are known only for a program of a 64-bit kernel.
    if (state->user &&
        (PSTATE_LEVEL(raw->values[RAW_PSTATE]) == 1 || (raw->values[RAW_HCR] & HCR_EL1_AARCH64)))
        read_mmu(raw, 0, state);
}

static bool interpret(const RawRegisters *raw, CpuState *state)
{
    *state = (CpuState){.pc = raw->values[RAW_PC]};
    if (raw_registers_has(raw, RAW_PSR))
        interpret_aarch32(raw, state);
    else
        interpret_aarch64(raw, state);
    return raw_registers_has(raw, RAW_PC);
}

const Arch arch_aarch64 = {
    .name = "aarch64",
    .gdb_name = "aarch64",
    .elf_machines = {EM_AARCH64, EM_ARM},
    .endian = ENDIAN_LITTLE,
    .word_bytes = 8,
    .isa = ISA_A64,
    .registers = registers,
    .register_count = RAW_COUNT,
    .halt_codes = {0xd503207f, ARM_HALT_CODES},
    .narrower = &arch_arm,
    .own_register = "x30",
    .read_old_env = arm_read_old_env,
    .old_env_tells_user = true,
    .microcontrollers = "cortex-m",
    .interpret = interpret,
    .translate = arm_translate,
    .first_general = RAW_GENERAL,
    .task_registers = {{"tpidr_el1", STATE_KERNEL_POINTER},
                       {"tpidr_el0", STATE_THREAD_POINTER},
                       {"sp_el0", REG_TRAP_SP}},
    .env = &arm_env_ops,
    .fields = &fields_aarch64,
    .kvm = &aarch64_kvm_ops,
    .kvm_limits = {.breakpoints = 16}, // a CPU may have as few as 2
};
