// One step of the walk: applies a rule to a frame.
#pragma once

#include "unwind/rules/rule.h"

// The machine as one frame saw it.
typedef struct {
    uint64_t pc;
    uint64_t registers[REG_COUNT];
    uint64_t code_base;
    uint64_t stack_base;
    uint64_t record_source; // where the frame pointer was read from, or 0
    uint64_t known;         // a bit per Register
    // Few rules need a register without a role, so one that was saved is read only then. Until then
    // its bit is set here, and `registers` holds its address.
    uint64_t unread;
    uint8_t isa;
    uint8_t flags; // as in Frame
} WalkPoint;

typedef enum {
    STEP_DONE,
    STEP_UNREADABLE,
    STEP_UNKNOWN_REGISTER,
    STEP_FALSE_TRAP, // what should be a trap's frame holds no status that a trap saves
} StepResult;

// For a CPU whose traps push a frame on the stack. A port offers them as IsaInfo.trap_hooks. Either
// group may be NULL.
typedef struct TrapHooks {
    // An entry stub that no rule describes is taken for a called function, with the rule
    // `ordinary`. These look for the CPU's frame above it, and on success set `rule` to lead
    // through that. The first is asked beforehand: would `ordinary` mistake the frame for a return
    // address, or step over it? The second is asked when `ordinary` has led nowhere.
    bool (*overrules)(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule);
    bool (*search)(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule);

    // Whether the CPU enters a handler as if by a call, with a code for its return address.
    bool (*calls_handlers)(const WalkPoint *point);
    // Whether `address` is such a code. `point` is the handler's caller, as for any function.
    bool (*is_return_code)(const WalkPoint *point, uint64_t address);
    // The code that a pc stands for, just after the handler has jumped to it.
    uint64_t (*code_in_pc)(uint64_t pc);
    // Turns that caller into the interrupted point. `rule_flags` are those of the handler's rule.
    StepResult (*unstack)(WalkPoint *point, uint64_t code, uint32_t rule_flags, Memory *stack);
} TrapHooks;

// Never NULL.
const TrapHooks *step_trap_hooks(const WalkPoint *point);

// `link` is set to the address from which the caller's stack pointer was read, or 0. That
// stack need not be readable.
StepResult step_apply(const Rule *rule, const WalkPoint *point, Memory *stack, WalkPoint *caller,
                      uint64_t *link);

// The value of one of the rule's places. False if it cannot be had.
bool step_locate(const Rule *rule, const Place *place, const WalkPoint *point, Memory *stack,
                 uint64_t *value);

// Reads the registers that are still unread, before the stack that holds them goes out of reach.
void step_read_saved(WalkPoint *point, Memory *stack);

static inline bool step_knows(const WalkPoint *point, Register reg)
{
    return point->known & REG_BIT(reg);
}

static inline void step_set(WalkPoint *point, Register reg, uint64_t value)
{
    point->registers[reg] = value;
    point->known |= REG_BIT(reg);
    point->unread &= ~REG_BIT(reg);
}
