// x86-64's thunks for indirect calls. They call their own second half, which overwrites that
// return address with the target; unwind tables seldom describe them.
#pragma once

#include "unwind/scan.h"

// RULE_NONE unless the address is in such a thunk.
Rule retpoline_rule(const ScanRequest *request);
