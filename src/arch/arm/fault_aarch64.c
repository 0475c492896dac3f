#include "arch/arm/arm_cpu.h"
#include "arch/isa.h"

enum {
    SYNDROME,
    ADDRESS,
    PC,
    STATUS,
    VECTORS,
    BANK_SIZE,
    PSTATE = 3 * BANK_SIZE,
    SP_EL0,
    COUNT
};

// The monitor shows none of these.
static const RegisterName registers[COUNT] = {
    {{"ESR_EL1"}}, {{"FAR_EL1"}}, {{"ELR_EL1"}}, {{"SPSR_EL1"}}, {{"VBAR_EL1", "VBAR"}},
    {{"ESR_EL2"}}, {{"FAR_EL2"}}, {{"ELR_EL2"}}, {{"SPSR_EL2"}}, {{"VBAR_EL2"}},
    {{"ESR_EL3"}}, {{"FAR_EL3"}}, {{"ELR_EL3"}}, {{"SPSR_EL3"}}, {{"VBAR_EL3"}},
    {{"cpsr"}},    {{"SP_EL0"}},
};

// By exception class. System calls are no faults.
static const char *const classes[64] = {
    [0x00] = "undefined instruction",
    [0x07] = "floating point or SIMD is disabled",
    [0x0d] = "branch target exception",
    [0x0e] = "illegal execution state",
    [0x18] = "trapped system register access",
    [0x19] = "SVE is disabled",
    [0x1c] = "pointer authentication failure",
    [0x20] = "instruction abort",
    [0x21] = "instruction abort",
    [0x22] = "misaligned pc",
    [0x24] = "data abort",
    [0x25] = "data abort",
    [0x26] = "misaligned stack pointer",
    [0x2c] = "floating-point exception",
    [0x3c] = "brk instruction",
};

#define STATUS_OWN_SP 1U
#define STATUS_AARCH32 (1U << 4)
#define STATUS_FIQ_MASKED (1U << 6)
#define STATUS_IRQ_MASKED (1U << 7)
#define SYNDROME_WRITE (1U << 6)
#define SYNDROME_NO_ADDRESS (1U << 10)
#define VECTOR_BYTES UINT64_C(0x80)
#define GROUP_BYTES (4 * VECTOR_BYTES)

const char *fault_arm_long_status(unsigned status)
{
    static const char *const by_level[] = {"address size fault", "translation fault",
                                           "access flag fault", "permission fault"};
    if (status < 0x10)
        return by_level[status / 4];
    return status == 0x10 ? "external abort" : status == 0x21 ? "alignment fault" : "other fault";
}

static unsigned level_of(uint64_t status)
{
    return status >> 2 & 3;
}

static void describe(Trap *trap, unsigned class, uint64_t syndrome)
{
    bool is_data = class == 0x24 || class == 0x25;
    bool is_abort = is_data || class == 0x20 || class == 0x21;
    trap->has_address = class == 0x22 || (is_abort && !(syndrome & SYNDROME_NO_ADDRESS));
    const char *access = syndrome & SYNDROME_WRITE ? " on a write" : " on a read";
    if (is_abort)
        g_snprintf(trap->cause, sizeof trap->cause, "%s: %s%s", classes[class],
                   fault_arm_long_status(syndrome & 0x3f), is_data ? access : "");
    else
        g_strlcpy(trap->cause, classes[class], sizeof trap->cause);
}

static void list_traps(const FaultSource *source, GArray *traps)
{
    unsigned level = level_of(source->raw.values[PSTATE]);
    unsigned first = (level - 1) * BANK_SIZE;
    if (level == 0 || !raw_registers_has(&source->raw, first + VECTORS))
        return;
    const uint64_t *bank = source->raw.values + first;
    unsigned class = bank[SYNDROME] >> 26 & 0x3f;
    if (bank[SYNDROME] == 0 || !classes[class] || (bank[STATUS] & STATUS_AARCH32))
        return;
    unsigned group = level_of(bank[STATUS]) < level ? 2 : bank[STATUS] & STATUS_OWN_SP;
    Trap trap = {.number = first,
                 .entry = bank[VECTORS] + group * GROUP_BYTES,
                 .entry_isa = ISA_A64,
                 .has_pc = true,
                 .pc = bank[PC],
                 .address = bank[ADDRESS]};
    trap.at_vector = trap.pc == trap.entry;
    describe(&trap, class, bank[SYNDROME]);
    for (unsigned i = 0; i < VECTORS; i++) {
        if (i != ADDRESS || trap.has_address)
            trap_add_register(&trap, registers[first + i].names[0], bank[i]);
    }
    g_array_append_val(traps, trap);

    // An interrupt rewrites ELR and SPSR, but leaves an earlier fault's ESR and FAR.
    for (unsigned i = 1; i <= 2; i++) {
        Trap interrupt = {.entry = trap.entry + i * VECTOR_BYTES, .entry_isa = ISA_A64};
        if (group == 2 || !(bank[STATUS] & (i == 1 ? STATUS_IRQ_MASKED : STATUS_FIQ_MASKED)))
            g_array_append_val(traps, interrupt);
    }
}

static Faulted find_faulted(const FaultSource *source, Trap *trap, CpuState *state)
{
    uint64_t status = source->raw.values[trap->number + STATUS];
    state->pc = trap->pc;
    state->user = level_of(status) == 0;
    if (!(status & STATUS_OWN_SP))
        cpu_state_take(state, REG_SP, &source->raw, SP_EL0);
    else if (level_of(status) != level_of(source->raw.values[PSTATE]))
        state->known &= ~REG_BIT(REG_SP);
    return FAULTED_FOUND;
}

// Each group of four vectors is for synchronous traps, IRQs, FIQs and system errors.
static void list_gates(const FaultSource *source, Gate gates[MAX_GATES])
{
    static const TrapCause causes[] = {CAUSE_NO_INTERRUPT, CAUSE_INTERRUPT, CAUSE_INTERRUPT,
                                       CAUSE_FAULT};
    TrapEntries entries = isa_info(ISA_A64)->trap_entries(source->state->vector);
    for (unsigned i = 0; entries.first && i < entries.count; i++)
        gates[i] = (Gate){entries.first + (uint64_t)i * entries.stride, causes[i % 4]};
}

const FaultTable faults_aarch64 = {registers, COUNT, list_traps, find_faulted,
                                   .list_gates = list_gates};
