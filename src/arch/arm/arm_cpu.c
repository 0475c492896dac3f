#include "arch/arm/arm_cpu.h"

#include <elf.h>

#include "arch/arm/arm_isa.h"

// The registers of one translation regime.
enum {
    BANK_SCTLR,
    BANK_TTBCR,
    BANK_TTBR0,
    BANK_TTBR1,
    BANK_SIZE
};

enum {
    RAW_PC,
    RAW_CPSR,
    RAW_XPSR, // present only in the M profile
    RAW_CONTROL,
    RAW_UNPRIVILEGED,
    RAW_PSP,
    RAW_SCR,
    RAW_MMFR0,
    RAW_NORMAL,
    RAW_SECURE = RAW_NORMAL + BANK_SIZE,
    RAW_HYP = RAW_SECURE + BANK_SIZE,
    RAW_GENERAL = RAW_HYP + BANK_SIZE,
    RAW_COUNT = RAW_GENERAL + ARM_PC,
};

// A CPU with LPAE has each TTBR under both names, and only the first is 64 bits wide.
static const RegisterName registers[RAW_COUNT] = {
    [RAW_PC] = {{"pc"}, {"R15"}},
    [RAW_CPSR] = {{"cpsr"}, {"PSR"}},
    [RAW_XPSR] = {{"xpsr"}, {"XPSR"}},
    [RAW_CONTROL] = {{"control"}},
    [RAW_UNPRIVILEGED] = {{NULL}, {"unpriv-thread"}, DUMP_KEY_ALONE},
    [RAW_PSP] = {{"psp"}},
    [RAW_SCR] = {{"SCR"}},
    [RAW_MMFR0] = {{"ID_MMFR0"}},
    [RAW_NORMAL + BANK_SCTLR] = {{"SCTLR_EL1", "SCTLR"}},
    [RAW_NORMAL + BANK_TTBCR] = {{"TTBCR"}},
    [RAW_NORMAL + BANK_TTBR0] = {{"TTBR0", "TTBR0_EL1"}},
    [RAW_NORMAL + BANK_TTBR1] = {{"TTBR1", "TTBR1_EL1"}},
    [RAW_SECURE + BANK_SCTLR] = {{"SCTLR_EL1_S", "SCTLR_S"}},
    [RAW_SECURE + BANK_TTBCR] = {{"TTBCR_S"}},
    [RAW_SECURE + BANK_TTBR0] = {{"TTBR0_S", "TTBR0_EL1_S"}},
    [RAW_SECURE + BANK_TTBR1] = {{"TTBR1_S", "TTBR1_EL1_S"}},
    [RAW_HYP + BANK_SCTLR] = {{"SCTLR_EL2"}},
    [RAW_HYP + BANK_TTBCR] = {{"TCR_EL2"}},
    [RAW_HYP + BANK_TTBR0] = {{"HTTBR"}},
    [RAW_GENERAL] = {{"r0"}, {"R00"}},
    {{"r1"}, {"R01"}},
    {{"r2"}, {"R02"}},
    {{"r3"}, {"R03"}},
    {{"r4"}, {"R04"}},
    {{"r5"}, {"R05"}},
    {{"r6"}, {"R06"}},
    {{"r7"}, {"R07"}},
    {{"r8"}, {"R08"}},
    {{"r9"}, {"R09"}},
    {{"r10"}, {"R10"}},
    {{"r11"}, {"R11"}},
    {{"r12"}, {"R12"}},
    {{"sp"}, {"R13"}},
    {{"lr"}, {"R14"}},
};

#define PSR_MODE 0x1fU
#define MODE_USER 0x10
#define MODE_FIQ 0x11
#define MODE_IRQ 0x12
#define MODE_MONITOR 0x16
#define MODE_ABORT 0x17
#define MODE_HYP 0x1a
#define MODE_UNDEFINED 0x1b
#define PSR_THUMB (1U << 5)
#define PSR_IRQ_MASKED (1U << 7)
#define XPSR_EXCEPTION 0x1ffU
#define EXCEPTION_HARD_FAULT 3
#define EXCEPTION_SVCALL 11
#define EXCEPTION_PENDSV 14
#define CONTROL_UNPRIVILEGED 1U
#define SCR_NON_SECURE 1U
#define SCTLR_MMU 1U
#define TTBCR_LONG (1U << 31)
#define TTBCR_LOW_SIZE 7U
#define TTBR_LONG_ADDRESS UINT64_C(0xfffffffff8)
#define TTBR_SHORT_ADDRESS 0xffffff80U

void arm_apply_status(uint64_t status, CpuState *state)
{
    state->isa = status & PSR_THUMB ? ISA_THUMB : ISA_ARM;
    state->user = (status & PSR_MODE) == MODE_USER;
    state->interrupts_masked = status & PSR_IRQ_MASKED;
    unsigned mode = status & PSR_MODE;
    cpu_state_set(state, REG_GENERAL + ARM_MODE, mode);
    // A handler that has moved on to supervisor mode shows nothing.
    state->cause = mode == MODE_IRQ || mode == MODE_FIQ           ? CAUSE_INTERRUPT
                   : mode == MODE_ABORT || mode == MODE_UNDEFINED ? CAUSE_FAULT
                                                                  : CAUSE_UNKNOWN;
}

void arm_apply_banks(const ArmBanks *banks, CpuState *state)
{
    cpu_state_set(state, REG_TRAP_STATUS, banks->spsr);
    for (unsigned bank = 0; bank < ARM_FOLLOWED_BANKS; bank++) {
        cpu_state_set(state, REG_GENERAL + ARM_BANKED + 2 * bank, banks->sp[bank]);
        cpu_state_set(state, REG_GENERAL + ARM_BANKED + 2 * bank + 1, banks->lr[bank]);
    }
    uint32_t statuses = 0;
    for (unsigned bank = ARM_FOLLOWED_BANKS - 1; bank > 0; bank--)
        statuses = statuses << ARM_SAVED_STATUS_BITS |
                   arm_field(banks->banked_spsr[bank], 0, ARM_SAVED_STATUS_BITS);
    cpu_state_set(state, REG_GENERAL + ARM_SAVED_STATUSES, statuses);
}

static unsigned current_bank(const RawRegisters *raw)
{
    unsigned mode = raw->values[RAW_CPSR] & PSR_MODE;
    if (mode == MODE_HYP)
        return RAW_HYP;
    bool secure = mode == MODE_MONITOR || !(raw->values[RAW_SCR] & SCR_NON_SECURE);
    return secure && raw_registers_has(raw, RAW_SECURE + BANK_SCTLR) ? RAW_SECURE : RAW_NORMAL;
}

static void read_mmu(const RawRegisters *raw, CpuState *state)
{
    unsigned first = current_bank(raw);
    const uint64_t *bank = &raw->values[first];
    Mmu *mmu = &state->mmu;
    // The R profile has no TTBR: there the same bit turns on an MPU, which translates nothing.
    mmu->enabled = (bank[BANK_SCTLR] & SCTLR_MMU) && raw_registers_has(raw, first + BANK_TTBR0);
    mmu->control = first == RAW_HYP ? bank[BANK_TTBCR] & TTBCR_LOW_SIZE : bank[BANK_TTBCR];
    if (first == RAW_HYP || (mmu->control & TTBCR_LONG))
        mmu->format = ARM_PAGING_32_LONG;
    else
        mmu->format = raw_registers_has(raw, RAW_MMFR0) ? ARM_PAGING_32_SHORT : ARM_PAGING_32_V5;
    uint64_t address = mmu->format == ARM_PAGING_32_LONG ? TTBR_LONG_ADDRESS : TTBR_SHORT_ADDRESS;
    mmu->root[0] = bank[BANK_TTBR0] & address;
    mmu->root[1] = bank[BANK_TTBR1] & address;
    state->mmu_known = raw_registers_has(raw, first + BANK_SCTLR);
    state->space = mmu->enabled ? mmu->root[0] : 0;
}

static TrapCause m_profile_cause(unsigned exception)
{
    if (exception == 0)
        return CAUSE_UNKNOWN;
    if (exception == EXCEPTION_SVCALL)
        return CAUSE_SYSTEM_CALL;
    return exception >= EXCEPTION_HARD_FAULT && exception < EXCEPTION_SVCALL ? CAUSE_FAULT
                                                                             : CAUSE_INTERRUPT;
}

static void interpret_m_profile(const RawRegisters *raw, CpuState *state)
{
    state->isa = ISA_THUMB;
    state->mmu_known = true;
    bool unprivileged =
        raw->values[RAW_CONTROL] & CONTROL_UNPRIVILEGED || raw_registers_has(raw, RAW_UNPRIVILEGED);
    state->user = !(raw->values[RAW_XPSR] & XPSR_EXCEPTION) && unprivileged;
    cpu_state_set(state, REG_GENERAL + ARM_MODE,
                  unprivileged ? ARM_MODE_M_UNPRIVILEGED : ARM_MODE_M_PRIVILEGED);
    state->cause = m_profile_cause(raw->values[RAW_XPSR] & XPSR_EXCEPTION);
    state->cause_requested = (raw->values[RAW_XPSR] & XPSR_EXCEPTION) == EXCEPTION_PENDSV;
    cpu_state_take(state, REG_TRAP_SP, raw, RAW_PSP);
}

static bool interpret(const RawRegisters *raw, CpuState *state)
{
    *state = (CpuState){.pc = raw->values[RAW_PC]};
    if (raw_registers_has(raw, RAW_XPSR)) {
        interpret_m_profile(raw, state);
    } else {
        arm_apply_status(raw->values[RAW_CPSR], state);
        read_mmu(raw, state);
    }
    cpu_state_take_general(state, raw, RAW_GENERAL, ARM_PC);
    return raw_registers_has(raw, RAW_PC);
}

const Arch arch_arm = {
    .name = "arm",
    .gdb_name = "arm",
    .elf_machines = {EM_ARM},
    .endian = ENDIAN_LITTLE,
    .word_bytes = 4,
    .isa = ISA_ARM,
    .registers = registers,
    .register_count = RAW_COUNT,
    .first_general = RAW_GENERAL,
    .halt_codes = {ARM_HALT_CODES},
    .interpret = interpret,
    .translate = arm_translate,
    .env = &arm_env_ops,
    .fields = &fields_arm,
    .read_old_env = arm_read_old_env,
    .microcontrollers = "cortex-m",
};
