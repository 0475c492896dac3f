#include "arch/loongarch/loongarch.h"

#define CSR(name) [LOONGARCH_##name] = {{NULL}, {#name}}
#define WINDOW(number) [LOONGARCH_DMW0 + (number)] = {{NULL}, {"DMW" #number}}
#define GENERAL(number) [LOONGARCH_GENERAL + (number)] = {{"r" #number}, {"r" #number}}

// clang-format off
static const RegisterName registers[LOONGARCH_REGISTERS] = {
    [LOONGARCH_PC] = {{"pc"}, {"PC"}},
    [LOONGARCH_BADV] = {{"badv"}, {"BADV"}},
    CSR(CRMD), CSR(PRMD), CSR(ECFG), CSR(ESTAT), CSR(ERA), CSR(EENTRY), CSR(PGDL), CSR(PGDH),
    CSR(PWCL), CSR(PWCH), CSR(SAVE0), CSR(TLBRENTRY), CSR(TLBRERA), CSR(TLBRPRMD),
    WINDOW(0), WINDOW(1), WINDOW(2), WINDOW(3),
    GENERAL(1), GENERAL(2), GENERAL(3), GENERAL(4), GENERAL(5), GENERAL(6), GENERAL(7), GENERAL(8),
    GENERAL(9), GENERAL(10), GENERAL(11), GENERAL(12), GENERAL(13), GENERAL(14), GENERAL(15),
    GENERAL(16), GENERAL(17), GENERAL(18), GENERAL(19), GENERAL(20), GENERAL(21), GENERAL(22),
    GENERAL(23), GENERAL(24), GENERAL(25), GENERAL(26), GENERAL(27), GENERAL(28), GENERAL(29),
    GENERAL(30), GENERAL(31),
};
// clang-format on

#define IDLE 0x06488000
#define EXCEPTION_SYSTEM_CALL 11
#define INTERRUPT_SOURCES 0x7fff // in ECFG
#define VECTOR_COUNT 79          // 64 exceptions, then the interrupts
#define IN_REFILL 1              // in TLBRERA

static Mmu read_tables(const uint64_t *values, unsigned privilege)
{
    Mmu mmu = {true,
               0,
               {PAGE_START(values[LOONGARCH_PGDL]), PAGE_START(values[LOONGARCH_PGDH])},
               (uint32_t)values[LOONGARCH_PWCL] | values[LOONGARCH_PWCH] << 32};
    for (const uint64_t *window = values + LOONGARCH_DMW0; window < values + LOONGARCH_GENERAL;
         window++) {
        unsigned segment = *window >> 60;
        if (*window >> privilege & 1)
            mmu.format |= segment == 0    ? LOONGARCH_LOW_WINDOW
                          : segment == 15 ? LOONGARCH_HIGH_WINDOW
                                          : 0;
    }
    return mmu;
}

static void read_mmu(const RawRegisters *raw, CpuState *state)
{
    const uint64_t *values = raw->values;
    bool refills = values[LOONGARCH_TLBRERA] & IN_REFILL;
    if (refills || (values[LOONGARCH_CRMD] & LOONGARCH_PAGED)) {
        unsigned mode = values[refills ? LOONGARCH_TLBRPRMD : LOONGARCH_CRMD];
        state->mmu = read_tables(values, mode & LOONGARCH_PRIVILEGE);
        state->mmu_known = raw_registers_has(raw, LOONGARCH_PGDL);
        state->space = state->mmu.root[0];
    } else {
        // Without translation the CPU drops an address's upper bits, as a window does.
        bool high = (state->pc | state->registers[REG_SP]) >> LOONGARCH_ADDRESS_BITS;
        state->mmu = (Mmu){high, LOONGARCH_LOW_WINDOW | LOONGARCH_HIGH_WINDOW};
        state->mmu_known = raw_registers_has(raw, LOONGARCH_CRMD);
    }
    if (refills && !(state->pc >> LOONGARCH_ADDRESS_BITS)) {
        state->mmu.enabled = false;
        state->mmu.for_lower_mode = true;
        state->mmu.firmware_start = state->pc - state->pc % FIRMWARE_BYTES;
    }
}

// The handler that refills the TLB has registers of its own, since it may interrupt any other.
static void read_trap(const RawRegisters *raw, CpuState *state)
{
    const uint64_t *values = raw->values;
    unsigned exception = loongarch_exception(values[LOONGARCH_ESTAT]);
    cpu_state_take(state, REG_TRAP_SP, raw, LOONGARCH_SAVE0);
    if (values[LOONGARCH_TLBRERA] & IN_REFILL) {
        cpu_state_set(state, REG_TRAP_PC, values[LOONGARCH_TLBRERA] & ~UINT64_C(3));
        cpu_state_take(state, REG_TRAP_STATUS, raw, LOONGARCH_TLBRPRMD);
        state->vector = values[LOONGARCH_TLBRENTRY];
        state->cause = CAUSE_FAULT;
        state->lower_trap = (TrapRegisters){values[LOONGARCH_ERA], values[LOONGARCH_PRMD]};
        return;
    }
    cpu_state_take(state, REG_TRAP_PC, raw, LOONGARCH_ERA);
    cpu_state_take(state, REG_TRAP_STATUS, raw, LOONGARCH_PRMD);
    // The entry is aligned, which leaves room for ECFG's spacing of the vectors.
    state->vector = values[LOONGARCH_EENTRY] | (values[LOONGARCH_ECFG] >> 16 & 7);
    state->cause_pc = values[LOONGARCH_ERA];
    if (state->cause_pc)
        state->cause = exception == 0                       ? CAUSE_INTERRUPT
                       : exception == EXCEPTION_SYSTEM_CALL ? CAUSE_SYSTEM_CALL
                                                            : CAUSE_FAULT;
}

static bool interpret(const RawRegisters *raw, CpuState *state)
{
    const uint64_t *values = raw->values;
    bool no_sources =
        raw_registers_has(raw, LOONGARCH_ECFG) && !(values[LOONGARCH_ECFG] & INTERRUPT_SOURCES);
    *state = (CpuState){
        .pc = values[LOONGARCH_PC],
        .isa = ISA_LA64,
        .user = values[LOONGARCH_CRMD] & LOONGARCH_PRIVILEGE,
        .interrupts_masked = !(values[LOONGARCH_CRMD] & LOONGARCH_INTERRUPTS) || no_sources,
        .cannot_wake = no_sources,
    };
    cpu_state_take_general(state, raw, LOONGARCH_GENERAL, GENERAL_REGISTERS);
    // A kernel has its own use for the register.
    state->thread_pointer = state->user ? values[LOONGARCH_GENERAL + LOONGARCH_TP] : 0;
    read_mmu(raw, state);
    read_trap(raw, state);
    return raw_registers_has(raw, LOONGARCH_PC);
}

// It has no `fields`, since QEMU leaves the pc stale as it goes from block to block within a page.
const Arch arch_loongarch64 = {
    .name = "loongarch64",
    .gdb_name = "loongarch64",
    .elf_machines = {LOONGARCH_MACHINE},
    .endian = ENDIAN_LITTLE,
    .word_bytes = 8,
    .isa = ISA_LA64,
    .registers = registers,
    .register_count = LOONGARCH_REGISTERS,
    .halt_codes = {IDLE},
    .interpret = interpret,
    .translate = loongarch_translate,
    .first_general = LOONGARCH_GENERAL,
    .env = &loongarch_env_ops,
    .read_old_env = loongarch_read_old_env,
    .old_env_tells_user = true,
};

static bool leave_trap(uint64_t status, Resumption *resumption)
{
    resumption->user = status & LOONGARCH_PRIVILEGE;
    return true;
}

static TrapEntries trap_entries(uint64_t vector)
{
    unsigned stride = loongarch_vector_stride(vector);
    return (TrapEntries){vector & ~UINT64_C(7), stride ? VECTOR_COUNT : 1, stride ? stride : 4};
}

// Arithmetic on three registers, or with a constant.
static bool cannot_fault(const uint8_t *code, size_t size)
{
    uint32_t word = instruction_word(code, size);
    return opcode_within(word >> 15, 0x20, 0x33) || opcode_within(word >> 22, 0x08, 0x0f) ||
           opcode_within(word >> 25, 0x0a, 0x0f);
}

// The frame pointer holds the caller's stack pointer, and the record lies just below it.
const IsaInfo isa_la64 = {
    .word_bytes = 8,
    .alignment = 4,
    .general_count = 32,
    .machine = {LOONGARCH_SP, LOONGARCH_FP, LOONGARCH_RA, MACHINE_UNKNOWN, MACHINE_TRAP_PC,
                MACHINE_TRAP_STATUS, MACHINE_TRAP_SP},
    .kept_by_calls = 0xffe0000c, // tp, sp, r21, fp, and s0 to s8
    .record_register = REG_FP,
    .record_link = -16,
    .record_return = -8,
    .record_caller_sp = 0,
    .decode = loongarch_decode,
    .leave_trap = leave_trap,
    .trap_entries = trap_entries,
    .cannot_fault = cannot_fault,
    .traps_share_entry = true,
};
