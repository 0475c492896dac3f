// A Cortex-M enters a handler as if by a call. It pushes the registers that a call may change, and
// puts a code, EXC_RETURN, in place of the return address. The code says on which stack that frame
// lies, and how long it is.
#pragma once

#include "unwind/step.h"

bool cortex_m_is_running(const WalkPoint *point);

// Whether `return_address` is such a code. `point` is the handler's caller, as for any function.
bool cortex_m_returns_from_trap(const WalkPoint *point, uint64_t return_address);

// The code that a pc stands for, which lacks its lowest bit.
uint64_t cortex_m_code_in_pc(uint64_t pc);

// Turns that point into the interrupted one. A context switch restores s16 to s31 only for a thread
// whose frame is a long one; with RULE_RESTORES_FLOATS the handler's rule has taken that for
// granted.
StepResult cortex_m_unstack(WalkPoint *point, uint64_t code, uint32_t rule_flags, Memory *stack);
