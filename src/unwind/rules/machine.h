// Runs instructions on symbols: each register's value is kept in terms of those at the start.
#pragma once

#include "unwind/rules/rule.h"

#define MACHINE_MAX_STORES 80
#define MACHINE_MAX_POINTERS 128

// What a Value's base can be, besides a machine register.
enum {
    MACHINE_SUM = MACHINE_COUNT, // the stack pointer plus the register Machine.addend
    MACHINE_POINTER,             // the first of MachineWorld.pointers
    // Each stack pointer that cannot be worked out gets a name from here on, so that what is then
    // stored on that stack can still be followed.
    MACHINE_NEW_STACK = MACHINE_POINTER + MACHINE_MAX_POINTERS,
};

// A Place whose base is a machine register as it was at the start, or MACHINE_UNKNOWN.
typedef Place Value;

typedef struct {
    Value address;
    Value value;
} MachineStore;

// What all the ways through one piece of code share.
typedef struct {
    const IsaInfo *info;
    Memory *code; // for its constants; may be NULL
    unsigned pointer_count;
    Value pointers[MACHINE_MAX_POINTERS]; // loaded words that were then used as addresses
} MachineWorld;

typedef struct {
    MachineWorld *world;
    Value registers[MACHINE_COUNT];
    unsigned stack_register;
    unsigned addend;
    unsigned new_stacks;
    // If `added`, the first such stack is the first stack pointer + offset + factor * addend.
    struct {
        bool added;
        int64_t offset;
        unsigned addend;
        int factor;
    } sum;
    bool replaced_stack; // the stack pointer took a value that was not made from the first one
    bool stored_stack;   // the first stack pointer was written to memory
    bool read_trap_pc;
    bool switched_space;
    unsigned store_count;
    MachineStore stores[MACHINE_MAX_STORES];
} Machine;

void machine_init(Machine *machine, MachineWorld *world);
void machine_execute(Machine *machine, const Instruction *instruction);

// Forgets the general registers that are not in `kept`, as a called function may change them.
void machine_forget(Machine *machine, uint32_t kept);

// Whether `value` is what that register held at the start.
bool machine_is_initial(Value value, unsigned reg);

// Whether `value` can be worked out from the registers and memory at the start.
bool machine_knows(Value value);

// The register or constant from which `value` is reached, through any number of loads.
unsigned machine_origin(const Machine *machine, Value value);

// `value` as a base and an offset, which is how MachineStore.address is kept.
Value machine_address(const Machine *machine, Value value);

// `value` in the terms of a rule for the start of the code. It adds to rule->pointers.
Place machine_place(const Machine *machine, Value value, Rule *rule);
