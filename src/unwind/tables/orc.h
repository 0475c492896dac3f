// Linux's ORC tables for x86-64.
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "unwind/rules/rule.h"

typedef struct {
    Cursor addresses;      // .orc_unwind_ip
    uint64_t addresses_at; // where that section is linked
    Cursor entries;        // .orc_unwind
    Cursor header;         // .orc_header; empty if there is none
} OrcSections;

typedef struct OrcTable OrcTable;

// Fails on damage or a layout that it does not know, with a clause such as "is damaged".
OrcTable *orc_table_new(const OrcSections *sections, GError **error);
void orc_table_free(OrcTable *table);

// The rule at one of the file's addresses; RULE_NONE if there is none that can be followed.
// Before 6.4, thunks bear the same mark as the outermost frame; it is believed if `is_no_thunk`.
Rule orc_table_rule(const OrcTable *table, uint64_t address, bool is_no_thunk);
