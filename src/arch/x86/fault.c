// No register holds a fault's cause here: it shows only in which gate of the IDT was taken.
#include "arch/x86/x86.h"

enum {
    CR2,
    IDT_BASE,
    IDT_LIMIT,
    EFER,
    COUNT
};

static const RegisterName registers[COUNT] = {
    {{"cr2"}, {"CR2"}}, {{NULL}, {"IDT"}}, {{NULL}, {"IDT"}, 1}, {{"efer"}, {"EFER"}}};

static const char *const faults[32] = {
    [0] = "divide error",
    [3] = "breakpoint",
    [4] = "overflow",
    [5] = "bound range exceeded",
    [6] = "invalid opcode",
    [7] = "FPU not available",
    [8] = "double fault",
    [10] = "invalid TSS",
    [11] = "segment not present",
    [12] = "stack-segment fault",
    [13] = "general protection fault",
    [14] = "page fault",
    [16] = "x87 exception",
    [17] = "alignment check",
    [18] = "machine check",
    [19] = "SIMD exception",
    [21] = "control protection fault",
};

#define NON_MASKABLE 2
#define DOUBLE_FAULT 8
#define PAGE_FAULT 14
#define WITH_ERROR_CODE 0x227d00U // a bit per vector
#define GATES 256
#define GATE_FOR_PROGRAMS (UINT64_C(3) << 45)
#define GATE_PRESENT (UINT64_C(1) << 47)
#define EFER_LONG_ACTIVE (1U << 10)
#define FLAGS_ALWAYS_SET 2U
#define PUSH_BYTE 0x6a

static unsigned word_of(const FaultSource *source)
{
    return source->raw.values[EFER] & EFER_LONG_ACTIVE ? 8 : 4;
}

static bool read_descriptor(const FaultSource *source, unsigned vector, uint64_t gate[2])
{
    size_t bytes = (size_t)2 * word_of(source);
    const uint64_t *raw = source->raw.values;
    return (vector + 1) * bytes - 1 <= raw[IDT_LIMIT] &&
           memory_read(source->memory, raw[IDT_BASE] + vector * bytes, gate, bytes) == bytes &&
           (gate[0] & GATE_PRESENT);
}

static uint64_t entry_of(const uint64_t gate[2])
{
    return (gate[0] & 0xffff) | (gate[0] >> 48 << 16) | gate[1] << 32;
}

static bool read_gate(const FaultSource *source, unsigned vector, uint64_t *entry)
{
    uint64_t gate[2] = {0};
    bool present = read_descriptor(source, vector, gate);
    *entry = entry_of(gate);
    return present;
}

// Beyond the CPU's own vectors, one that programs may raise is for system calls.
static void list_gates(const FaultSource *source, Gate gates[MAX_GATES])
{
    for (unsigned vector = 0; vector < GATES && source->state->isa != ISA_X86_16; vector++) {
        uint64_t gate[2] = {0};
        if (!read_descriptor(source, vector, gate))
            continue;
        gates[vector] = (Gate){entry_of(gate), CAUSE_INTERRUPT};
        if (vector < G_N_ELEMENTS(faults) && vector != NON_MASKABLE)
            gates[vector].cause = CAUSE_FAULT;
        else if ((gate[0] & GATE_FOR_PROGRAMS) == GATE_FOR_PROGRAMS)
            gates[vector].cause = CAUSE_SYSTEM_CALL;
    }
}

static void list_traps(const FaultSource *source, GArray *traps)
{
    for (unsigned vector = 0; vector < GATES && source->state->isa != ISA_X86_16; vector++) {
        Trap trap = {.number = vector, .entry_isa = word_of(source) == 8 ? ISA_X86_64 : ISA_X86_32};
        if (!read_gate(source, vector, &trap.entry))
            continue;
        if (vector < G_N_ELEMENTS(faults) && faults[vector]) {
            g_strlcpy(trap.cause, faults[vector], sizeof trap.cause);
            trap_add_register(&trap, "vector", vector);
        }
        trap.has_address = vector == PAGE_FAULT;
        trap.address = source->raw.values[CR2];
        if (vector == PAGE_FAULT || vector == DOUBLE_FAULT)
            trap_add_register(&trap, "CR2", trap.address);
        if (vector == DOUBLE_FAULT)
            trap.caveat = "The two faults behind it are not recorded. CR2 is the latest page "
                          "fault's address, which may be older.";
        g_array_append_val(traps, trap);
    }
}

// Most stubs push their number and share the rest, so the stack tells which one ran.
static bool pushes_agree(const FaultSource *source, const Trap *trap, uint64_t sp)
{
    uint64_t address = trap->entry;
    for (unsigned count = 0; count < 4; count++) {
        uint8_t code[INSTRUCTION_MAX_BYTES];
        Instruction instruction;
        size_t size = memory_read(source->memory, address, code, sizeof code);
        if (address == source->state->pc ||
            !isa_decode(trap->entry_isa, code, size, address, &instruction) ||
            instruction.flow != FLOW_NEXT || (code[0] != PUSH_BYTE && instruction.effect_count))
            break;
        uint64_t pushed = 0;
        if (code[0] == PUSH_BYTE) {
            sp -= word_of(source);
            if (memory_read_word(source->memory, sp, 1, &pushed) && pushed != code[1])
                return false;
        }
        address += instruction.length;
    }
    return true;
}

static Faulted find_faulted(const FaultSource *source, Trap *trap, CpuState *state)
{
    if (!(state->known & REG_BIT(REG_SP)))
        return FAULTED_UNKNOWN;
    uint64_t word = word_of(source);
    uint64_t sp = state->stack_base + state->registers[REG_SP];
    bool has_code = trap->number < 32 && (WITH_ERROR_CODE >> trap->number & 1);
    uint64_t frame = sp + (has_code ? word : 0);
    uint64_t pc, segment, flags, code;
    if (!memory_read_word(source->memory, frame, word, &pc) ||
        !memory_read_word(source->memory, frame + word, 2, &segment) ||
        !memory_read_word(source->memory, frame + 2 * word, word, &flags))
        return FAULTED_UNKNOWN;
    if (segment == 0 || !(flags & FLAGS_ALWAYS_SET) || flags >> 22 ||
        !pushes_agree(source, trap, sp))
        return FAULTED_REFUTED;
    if (has_code && memory_read_word(source->memory, sp, 4, &code))
        trap_add_register(trap, "error_code", code);
    state->pc = trap->pc = pc;
    state->user = (segment & 3) == 3;
    state->registers[REG_SP] = frame + 3 * word - state->stack_base;
    if ((word == 8 || state->user) &&
        !memory_read_word(source->memory, frame + 3 * word, word, &state->registers[REG_SP]))
        state->known &= ~REG_BIT(REG_SP);
    trap->has_pc = true;
    return FAULTED_FOUND;
}

// QEMU leaves the registers as they were at the first of the three faults.
static bool explain_shutdown(const FaultSource *source, Trap *trap)
{
    const CpuState *state = source->state;
    uint8_t code[INSTRUCTION_MAX_BYTES];
    Instruction instruction;
    size_t size = memory_read(source->memory, state->pc, code, sizeof code);
    bool must_fault = size == 0 || (isa_decode(state->isa, code, size, state->pc, &instruction) &&
                                    instruction.flow == FLOW_STOP);
    uint64_t unused;
    bool can_deliver = read_gate(source, DOUBLE_FAULT, &unused) &&
                       memory_read_word(source->memory, state->registers[REG_SP] - 8, 1, &unused);
    if (state->halted || state->isa == ISA_X86_16 || (can_deliver && !must_fault))
        return false;
    *trap = (Trap){.has_pc = true, .pc = state->pc};
    g_strlcpy(trap->cause,
              must_fault
                  ? "triple fault"
                  : "triple fault, unless the guest itself switched off or reset the machine",
              sizeof trap->cause);
    trap->caveat = "QEMU does not show which faults they were. CR2 is the latest page fault's "
                   "address, which may be older.";
    trap_add_register(trap, "CR2", source->raw.values[CR2]);
    return true;
}

const FaultTable faults_x86 = {registers,        COUNT,     list_traps, find_faulted,
                               explain_shutdown, list_gates};
