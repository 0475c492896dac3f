// Runs an FDE's instructions up to an address. For the CFI reader's own use.
#pragma once

#include "object/cfi_entry.h"
#include "unwind/rules/rule.h"

// As cfi_table_rule(), for an address within the entry.
Rule cfi_program_rule(const CfiEntry *entry, Isa isa, uint64_t address);
