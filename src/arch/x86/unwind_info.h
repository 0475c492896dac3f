// The unwind codes of a PE file for x86-64.
#pragma once

#include "object/pe/pdata.h"
#include "unwind/rules/rule.h"

// The rule at one of the file's addresses, unless that is in an epilogue. False if there is none.
bool unwind_info_rule(const Pdata *pdata, uint64_t address, Rule *rule);
