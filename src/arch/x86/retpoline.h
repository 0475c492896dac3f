// x86-64's thunks for indirect calls. They call their own second half, which overwrites that
// return address with the target; unwind tables seldom describe them.
#pragma once

#include "unwind/rules/scan.h"

// RULE_NONE unless the address is in such a thunk.
Rule retpoline_rule(const ScanRequest *request);

// Whether the address is that of a return. A thunk may share it with all other code, so only the
// word on the stack can show that this time it is a jump.
bool retpoline_may_jump(const ScanRequest *request);

// The rule in that case.
Rule retpoline_jump_rule(void);
