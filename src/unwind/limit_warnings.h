// Tells the user of the tables that have filled up while sampling. docs/reference/limits.md lists
// them.
#pragma once

#include "unwind/code_cache.h"

// Fills in a constant sentence for each limit that was reached, and returns their number.
unsigned limit_warnings(const CodeCache *code_cache, const char *warnings[LIMIT_COUNT]);
