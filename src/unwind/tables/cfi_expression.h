// DWARF's registers and expressions as Places. For the CFI reader's own use.
#pragma once

#include "base/cursor.h"
#include "unwind/rules/rule.h"

// The Register that DWARF gives this number, or BASE_NONE.
unsigned cfi_register(Isa isa, uint64_t column);

// Whether the column is one that this encoding keeps its return address in.
bool cfi_may_return_by(Isa isa, uint64_t column);

// The word at `address`, or PLACE_NONE if no Place can say that.
Place cfi_load(Isa isa, Place address);

// The value of an expression at `pc`, or PLACE_NONE if no Place can say it. Those for registers
// start `with_cfa` on their stack.
Place cfi_evaluate(Cursor code, Isa isa, uint64_t pc, bool with_cfa);
