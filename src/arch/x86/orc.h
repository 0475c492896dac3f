// Linux's ORC tables for x86-64.
#pragma once

#include "unwind/tables/rule_hooks.h"

// As in OrcReader.
OrcTable *orc_table_new(const OrcSections *sections, GError **error);
void orc_table_free(OrcTable *table);
Rule orc_table_rule(const OrcTable *table, uint64_t address, bool is_no_thunk);
