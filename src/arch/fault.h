// What each CPU's registers say of its latest trap. They keep their values after the handler has
// returned, so a Trap is only a candidate until session/fault_finder.c has seen it being handled.
#pragma once

#include <glib.h>

#include "arch/arch.h"

#define TRAP_MAX_REGISTERS 4

typedef struct {
    const char *name;
    uint64_t value;
} TrapRegister;

typedef struct {
    char cause[160]; // empty for an interrupt that would leave the same registers
    unsigned number; // of its vector, where the table needs that
    uint64_t entry;  // the handler's first instruction
    Isa entry_isa;
    bool is_current;    // the CPU's mode proves that it is being handled; `entry` is not set
    bool mode_agrees;   // the CPU is in the mode that only this kind of trap enters
    bool pc_identifies; // every trap rewrites the cause, so an equal interrupted pc proves it
    bool may_be_over;   // the status is as a return from a trap leaves it
    bool at_vector;     // the instruction that faulted is a handler's first
    bool has_pc;
    bool has_address;
    uint64_t pc;
    uint64_t address;
    const char *caveat; // a sentence, or NULL
    TrapRegister registers[TRAP_MAX_REGISTERS];
    unsigned register_count;
} Trap;

// A paused vCPU.
typedef struct FaultSource FaultSource;
struct FaultSource {
    const CpuState *state;
    Memory *memory;
    RawRegisters raw; // in the order of the FaultTable's registers
    // For a register that is mapped into memory, and that reading does not change.
    bool (*read_device)(const FaultSource *source, uint64_t address, uint32_t *word);
};

typedef enum {
    FAULTED_FOUND,
    FAULTED_UNKNOWN,
    FAULTED_REFUTED, // the stack shows that another trap was taken
} Faulted;

#define MAX_GATES 256

// One of the places at which traps enter.
typedef struct {
    uint64_t entry; // 0 if it is not in use
    TrapCause cause;
} Gate;

typedef struct {
    const RegisterName *registers;
    unsigned register_count;
    // Appends the Traps that the vCPU may be handling.
    void (*list_traps)(const FaultSource *source, GArray *traps);
    // Takes `state` from the handler's first instruction back to the one that faulted, and
    // completes the trap. NULL where the walk alone does that.
    Faulted (*find_faulted)(const FaultSource *source, Trap *trap, CpuState *state);
    // Whether a fault has made the CPU reset the machine, which QEMU then stopped. May be NULL.
    bool (*explain_shutdown)(const FaultSource *source, Trap *trap);
    // Fills in zeroed gates by their numbers. NULL unless each kind of trap has gates of its own.
    // The vCPU may be running, and `raw` is set only if the state has no vector.
    void (*list_gates)(const FaultSource *source, Gate gates[MAX_GATES]);
} FaultTable;

static inline void trap_add_register(Trap *trap, const char *name, uint64_t value)
{
    if (trap->register_count < TRAP_MAX_REGISTERS)
        trap->registers[trap->register_count++] = (TrapRegister){name, value};
}
