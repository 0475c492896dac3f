// Finds the frame that an x86 CPU pushes on a trap, for entry stubs that no rule describes.
// `ordinary` is the stub's rule, which takes it for a called function. On success, `rule` leads
// through the trap's frame instead.
#pragma once

#include "unwind/walk.h"

// Whether `ordinary` would mistake a trap's frame for a return address, or step over it.
bool x86_trap_overrules(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule);

// For when `ordinary` has led nowhere.
bool x86_trap_search(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule);
