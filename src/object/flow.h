#pragma once

#include "arch/isa_tools.h"

// Whether the instruction after this one may run next, at once or when a call has returned.
static inline bool instruction_goes_on(const Instruction *instruction)
{
    return instruction->conditional || instruction->flow == FLOW_NEXT ||
           instruction->flow == FLOW_CALL || instruction->flow == FLOW_SYSTEM_CALL ||
           instruction->flow == FLOW_HALT;
}
