// One step of the walk: applies a rule to a frame.
#pragma once

#include "unwind/walk.h"

typedef enum {
    STEP_DONE,
    STEP_UNREADABLE,
    STEP_UNKNOWN_REGISTER,
    STEP_FALSE_TRAP, // what should be a trap's frame holds no status that a trap saves
} StepResult;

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
