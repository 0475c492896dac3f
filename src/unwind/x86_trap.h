// Finds the frame that an x86 CPU pushes on a trap, for entry stubs that no rule describes.
#pragma once

#include "unwind/walk.h"

// Looks a short way above the stub's stack pointer. False if there is no such frame.
bool x86_trap_search(const WalkPoint *stub, Memory *stack, Rule *rule);

// Whether `ordinary`, a rule for a called function, would mistake a trap's frame for a return
// address or step over it. If so, `rule` leads through that frame.
bool x86_trap_overrules(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule);
