#include "arch/riscv/riscv.h"

// Supervisor mode's four come first, then machine mode's.
enum {
    CAUSE,
    VALUE,
    PC,
    VECTOR,
    BANK_SIZE,
    STATUS = 2 * BANK_SIZE,
    COUNT
};

#define CSR(name) \
    {             \
        {name},   \
        {         \
            name  \
        }         \
    }

static const RegisterName registers[COUNT] = {
    CSR("scause"), CSR("stval"), CSR("sepc"),  CSR("stvec"),   CSR("mcause"),
    CSR("mtval"),  CSR("mepc"),  CSR("mtvec"), CSR("mstatus"),
};

// System calls and interrupts are no faults.
static const char *const causes[] = {
    [0] = "misaligned instruction",  [1] = "instruction access fault",
    [2] = "illegal instruction",     [3] = "breakpoint",
    [4] = "misaligned load",         [5] = "load access fault",
    [6] = "misaligned store",        [7] = "store access fault",
    [12] = "instruction page fault", [13] = "load page fault",
    [15] = "store page fault",
};

#define CAUSE_ILLEGAL 2
#define CAUSE_BREAKPOINT 3
#define VECTOR_MODE UINT64_C(3)

static unsigned previous_mode(uint64_t status, bool machine)
{
    return machine ? status >> 11 & 3 : status >> 8 & 1;
}

static void list_traps(const FaultSource *source, GArray *traps)
{
    const uint64_t *all = source->raw.values;
    for (unsigned machine = 0; machine <= 1; machine++) {
        unsigned first = machine * BANK_SIZE;
        const uint64_t *bank = all + first;
        uint64_t cause = bank[CAUSE];
        bool as_after_reset = cause == 0 && bank[PC] == 0;
        if (!raw_registers_has(&source->raw, first + CAUSE) || as_after_reset ||
            cause >= G_N_ELEMENTS(causes) || !causes[cause])
            continue;
        bool was_enabled = all[STATUS] >> (machine ? 7 : 5) & 1;
        unsigned mode = previous_mode(all[STATUS], machine);
        Trap trap = {
            .number = machine,
            .entry = bank[VECTOR] & ~VECTOR_MODE,
            .entry_isa = source->state->isa,
            .pc_identifies = true,
            .may_be_over = mode == 0 && was_enabled,
            // Firmware hands a fault on to the supervisor's vector, which may fault in its turn.
            .at_vector =
                bank[PC] == (bank[VECTOR] & ~VECTOR_MODE) ||
                (mode == 1 && bank[PC] == all[PC] && bank[PC] == (all[VECTOR] & ~VECTOR_MODE)),
            .has_pc = true,
            .has_address = cause != CAUSE_ILLEGAL && cause != CAUSE_BREAKPOINT,
            .pc = bank[PC],
            .address = bank[VALUE],
        };
        g_strlcpy(trap.cause, causes[cause], sizeof trap.cause);
        for (unsigned i = 0; i < BANK_SIZE; i++)
            trap_add_register(&trap, registers[first + i].names[0], bank[i]);
        g_array_append_val(traps, trap);
    }
}

static Faulted find_faulted(const FaultSource *source, Trap *trap, CpuState *state)
{
    state->pc = trap->pc;
    state->user = previous_mode(source->raw.values[STATUS], trap->number) == 0;
    return FAULTED_FOUND;
}

const FaultTable faults_riscv = {registers, COUNT, list_traps, find_faulted};
