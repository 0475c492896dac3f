// The unwind codes of a PE file for AArch64.
#pragma once

#include "object/pe/pdata.h"
#include "unwind/rules/rule.h"

// The rule in the body of the function at one of the file's addresses. False if there is none.
bool xdata_rule(const Pdata *pdata, uint64_t address, Rule *rule);
