#include "arch/loongarch/loongarch.h"

enum {
    ESTAT,
    BADV,
    ERA,
    EENTRY,
    SHOWN,
    PRMD = SHOWN,
    COUNT
};

static const RegisterName registers[COUNT] = {
    {{NULL}, {"ESTAT"}},  {{"badv"}, {"BADV"}}, {{NULL}, {"ERA"}},
    {{NULL}, {"EENTRY"}}, {{NULL}, {"PRMD"}},
};

// System calls and interrupts are no faults.
static const char *const causes[] = {
    [1] = "load page fault",
    [2] = "store page fault",
    [3] = "instruction page fault",
    [4] = "store to a clean page",
    [5] = "load from an unreadable page",
    [6] = "fetch from a page that is not executable",
    [7] = "access to a privileged page",
    [8] = "address error",
    [9] = "misaligned access",
    [10] = "failed bounds check",
    [12] = "breakpoint",
    [13] = "illegal instruction",
    [14] = "privileged instruction",
    [15] = "floating point is disabled",
    [18] = "floating-point exception",
};

#define LAST_WITH_ADDRESS 10

static void list_traps(const FaultSource *source, GArray *traps)
{
    const uint64_t *all = source->raw.values;
    unsigned cause = loongarch_exception(all[ESTAT]);
    if (cause >= G_N_ELEMENTS(causes) || !causes[cause])
        return;
    uint64_t entry = all[EENTRY] + (uint64_t)cause * loongarch_vector_stride(source->state->vector);
    Trap trap = {
        .entry = entry,
        .entry_isa = ISA_LA64,
        .pc_identifies = true,
        .at_vector = all[ERA] == entry,
        .has_pc = true,
        .has_address = cause <= LAST_WITH_ADDRESS,
        .pc = all[ERA],
        .address = all[BADV],
    };
    g_strlcpy(trap.cause, causes[cause], sizeof trap.cause);
    for (unsigned i = 0; i < SHOWN; i++)
        trap_add_register(&trap, registers[i].dump_keys[0], all[i]);
    g_array_append_val(traps, trap);
}

static Faulted find_faulted(const FaultSource *source, Trap *trap, CpuState *state)
{
    state->pc = trap->pc;
    state->user = source->raw.values[PRMD] & LOONGARCH_PRIVILEGE;
    return FAULTED_FOUND;
}

const FaultTable faults_loongarch = {registers, COUNT, list_traps, find_faulted};
