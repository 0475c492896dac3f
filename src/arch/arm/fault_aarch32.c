// The A profile's aborts and undefined instructions, and the M profile's fault exceptions.
#include "arch/arm/arm_cpu.h"

enum {
    CPSR,
    XPSR,
    DFSR,
    DFAR,
    IFSR,
    IFAR,
    VBAR,
    SCTLR,
    COUNT
};

static const RegisterName registers[COUNT] = {
    {{"cpsr"}, {"PSR"}},
    {{"xpsr"}, {"XPSR"}},
    {{"DFSR"}},
    {{"DFAR"}},
    {{"IFSR"}},
    {{"IFAR"}},
    {{"VBAR", "VBAR_EL1"}},
    {{"SCTLR", "SCTLR_EL1"}},
};

// The offsets of their vectors.
enum {
    UNDEFINED = 0x04,
    PREFETCH_ABORT = 0x0c,
    DATA_ABORT = 0x10
};

#define MODE_MASK 0x1fU
#define MODE_ABORT 0x17
#define MODE_UNDEFINED 0x1b
#define SCTLR_HIGH_VECTORS (1U << 13)
#define SCTLR_THUMB_HANDLERS (1U << 30)
#define HIGH_VECTORS 0xffff0000
#define FSR_LONG (1U << 9)
#define FSR_WRITE (1U << 11)

#define EXCEPTION_MASK 0x1ffU
#define FIRST_FAULT 3
#define CFSR_AT 0xe000ed28
#define HFSR_AT 0xe000ed2c
#define MMFAR_AT 0xe000ed34
#define BFAR_AT 0xe000ed38
#define CFSR_HAS_MMFAR (1U << 7)
#define CFSR_HAS_BFAR (1U << 15)

#define LOAD_PC_LITERAL 0xe51ff000U
#define LOAD_UPWARD (1U << 23)
#define LOAD_OFFSET 0xfffU

uint64_t fault_arm_vector_target(Memory *code, uint64_t address)
{
    uint64_t word;
    uint64_t target = 0;
    if (!memory_read_word(code, address, 4, &word) ||
        (word & ~(LOAD_UPWARD | LOAD_OFFSET)) != LOAD_PC_LITERAL)
        return 0;
    uint64_t offset = word & LOAD_OFFSET;
    memory_read_word(code, address + 8 + (word & LOAD_UPWARD ? offset : -offset), 4, &target);
    return target;
}

static const char *status_name(uint64_t fsr)
{
    static const char *const names[32] = {
        [1] = "alignment fault",   [2] = "breakpoint",        [3] = "access flag fault",
        [5] = "translation fault", [6] = "access flag fault", [7] = "translation fault",
        [8] = "external abort",    [9] = "domain fault",      [11] = "domain fault",
        [13] = "permission fault", [15] = "permission fault",
    };
    if (fsr & FSR_LONG)
        return fault_arm_long_status(fsr & 0x3f);
    const char *name = names[(fsr & 0xf) | (fsr >> 6 & 0x10)];
    return name ? name : "other fault";
}

static void add_banked(const FaultSource *source, unsigned vector, GArray *traps)
{
    const uint64_t *raw = source->raw.values;
    unsigned status = vector == DATA_ABORT ? DFSR : IFSR;
    Trap trap = {.number = vector, .mode_agrees = true};
    trap.entry = (raw[SCTLR] & SCTLR_HIGH_VECTORS ? HIGH_VECTORS : (uint32_t)raw[VBAR]) + vector;
    trap.entry_isa = raw[SCTLR] & SCTLR_THUMB_HANDLERS ? ISA_THUMB : ISA_ARM;
    if (vector == UNDEFINED) {
        g_strlcpy(trap.cause, "undefined instruction", sizeof trap.cause);
    } else {
        // No such abort has come since the reset.
        if (raw[status] == 0)
            return;
        const char *access = raw[DFSR] & FSR_WRITE ? " on a write" : " on a read";
        g_snprintf(trap.cause, sizeof trap.cause, "%s abort: %s%s",
                   status == DFSR ? "data" : "prefetch", status_name(raw[status]),
                   status == DFSR ? access : "");
        trap.has_address = true;
        trap.address = (uint32_t)raw[status + 1];
        trap_add_register(&trap, registers[status].names[0], raw[status]);
        trap_add_register(&trap, registers[status + 1].names[0], trap.address);
    }
    g_array_append_val(traps, trap);
}

static void add_m_profile(const FaultSource *source, GArray *traps)
{
    static const char *const faults[] = {"HardFault", "MemManage", "BusFault", "UsageFault",
                                         "SecureFault"};
    // The part of CFSR that can be behind each.
    static const uint32_t parts[] = {UINT32_MAX, 0xff, 0xff00, 0xffff0000, 0};
    static const char *const reasons[32] = {
        [0] = "instruction access violation",
        [1] = "data access violation",
        [3] = "violation while unstacking",
        [4] = "violation while stacking",
        [8] = "instruction bus error",
        [9] = "data bus error",
        [10] = "imprecise data bus error",
        [11] = "bus error while unstacking",
        [12] = "bus error while stacking",
        [16] = "undefined instruction",
        [17] = "branch to an address without the Thumb bit",
        [18] = "invalid exception return",
        [19] = "coprocessor is disabled",
        [20] = "stack overflow",
        [24] = "unaligned access",
        [25] = "division by zero",
    };
    unsigned index = (source->raw.values[XPSR] & EXCEPTION_MASK) - FIRST_FAULT;
    if (index >= G_N_ELEMENTS(faults))
        return;
    Trap trap = {.is_current = true};
    g_strlcpy(trap.cause, faults[index], sizeof trap.cause);
    uint32_t status = 0;
    uint32_t word = 0;
    if (source->read_device(source, CFSR_AT, &status))
        trap_add_register(&trap, "CFSR", status);
    if (index == 0 && source->read_device(source, HFSR_AT, &word))
        trap_add_register(&trap, "HFSR", word);
    status &= parts[index];
    unsigned count = 0;
    for (unsigned bit = 0; bit < G_N_ELEMENTS(reasons); bit++) {
        if (!(status >> bit & 1) || !reasons[bit])
            continue;
        g_strlcat(trap.cause, count++ ? ", or " : ": ", sizeof trap.cause);
        g_strlcat(trap.cause, reasons[bit], sizeof trap.cause);
    }
    if (count > 1)
        trap.caveat = "CFSR keeps its bits until the guest clears them, so some of these may be "
                      "from earlier faults.";
    bool by_bus = status & CFSR_HAS_BFAR;
    if ((status & (CFSR_HAS_BFAR | CFSR_HAS_MMFAR)) &&
        source->read_device(source, by_bus ? BFAR_AT : MMFAR_AT, &word)) {
        trap_add_register(&trap, by_bus ? "BFAR" : "MMFAR", word);
        trap.has_address = count == 1;
        trap.address = word;
    }
    g_array_append_val(traps, trap);
}

static void list_traps(const FaultSource *source, GArray *traps)
{
    unsigned mode = source->raw.values[CPSR] & MODE_MASK;
    if (raw_registers_has(&source->raw, XPSR)) {
        add_m_profile(source, traps);
    } else if (!raw_registers_has(&source->raw, SCTLR) &&
               (mode == MODE_ABORT || mode == MODE_UNDEFINED)) {
        Trap trap = {.is_current = true,
                     .caveat = "Only QEMU's gdbstub shows the fault registers."};
        g_strlcpy(trap.cause, mode == MODE_ABORT ? "abort" : "undefined instruction",
                  sizeof trap.cause);
        g_array_append_val(traps, trap);
    } else if (mode == MODE_UNDEFINED) {
        add_banked(source, UNDEFINED, traps);
    } else if (mode == MODE_ABORT) {
        add_banked(source, PREFETCH_ABORT, traps);
        add_banked(source, DATA_ABORT, traps);
    }
}

// QEMU shows neither the saved status nor the other modes' sp and lr.
static Faulted find_faulted(const FaultSource *source, Trap *trap, CpuState *state)
{
    if (!(state->known & REG_BIT(REG_LR)))
        return FAULTED_UNKNOWN;
    uint64_t link = state->registers[REG_LR];
    uint64_t before = 0;
    memory_read_word(source->memory, link - 2, 2, &before);
    bool is_thumb_udf = trap->number == UNDEFINED && before >> 8 == 0xde;
    state->isa = (link & 2) || is_thumb_udf ? ISA_THUMB : ISA_ARM;
    unsigned ahead = trap->number == UNDEFINED && state->isa == ISA_THUMB ? 2 : 4;
    state->pc = trap->pc = (uint32_t)(link - (trap->number == DATA_ABORT ? 8 : ahead));
    state->known &= ~(REG_BIT(REG_SP) | REG_BIT(REG_LR));
    trap->has_pc = true;
    trap->at_vector = trap->pc == trap->entry;
    return FAULTED_FOUND;
}

const FaultTable faults_aarch32 = {registers, COUNT, list_traps, find_faulted};
