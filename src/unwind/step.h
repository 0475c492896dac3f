// One step of the walk: applies a rule to a frame.
#pragma once

#include "unwind/walk.h"

typedef enum {
    STEP_DONE,
    STEP_OUTERMOST,
    STEP_UNREADABLE,
    STEP_UNKNOWN_REGISTER,
} StepResult;

// `link` is set to the address from which the caller's stack pointer was read, or 0. That
// stack need not be readable.
StepResult step_apply(const Rule *rule, const WalkPoint *point, Memory *stack, WalkPoint *caller,
                      uint64_t *link);

// The value of one of the rule's places. False if it cannot be had.
bool step_locate(const Rule *rule, const Place *place, const WalkPoint *point, Memory *stack,
                 uint64_t *value);
