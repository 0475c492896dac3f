// DWARF call frame information: the index of one .eh_frame or .debug_frame, and its rules.
#pragma once

#include "object/cfi_entry.h"
#include "unwind/rules/rule.h"

typedef struct CfiTable CfiTable;

// Damaged entries are left out. NULL if none remains.
CfiTable *cfi_table_new(const CfiSection *section);
void cfi_table_free(CfiTable *table);

// Whether an entry covers the address, be its rule of use or not. `table` may be NULL.
bool cfi_table_covers(const CfiTable *table, uint64_t address);

// The rule at one of the file's addresses; RULE_NONE if there is none that can be followed.
// A signal frame's is a RULE_TRAP.
Rule cfi_table_rule(const CfiTable *table, Isa isa, uint64_t address);
