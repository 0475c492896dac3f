// Runs instructions on symbols: each register's value is kept in terms of those at the start.
#pragma once

#include "unwind/rule.h"

#define MACHINE_MAX_STORES 80

// As a Value's base: Machine.anchor.
#define MACHINE_ANCHOR MACHINE_COUNT
// As a Value's base: the stack pointer plus the register Machine.addend.
#define MACHINE_SUM (MACHINE_COUNT + 1)

// A Place whose base is a machine register as it was at the start, or MACHINE_UNKNOWN.
typedef Place Value;

typedef struct {
    Value address;
    Value value;
} MachineStore;

typedef struct {
    Value registers[MACHINE_COUNT];
    Value anchor; // the one loaded pointer through which further loads are followed
    unsigned stack_register;
    unsigned addend;
    unsigned store_count;
    MachineStore stores[MACHINE_MAX_STORES];
} Machine;

void machine_init(Machine *machine, const IsaInfo *info);
void machine_execute(Machine *machine, const Instruction *instruction);

// Forgets what a called function may have changed.
void machine_after_call(Machine *machine, const IsaInfo *info);

// Whether `value` is what that register held at the start.
bool machine_is_initial(Value value, unsigned reg);
