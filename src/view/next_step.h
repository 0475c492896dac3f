// The command that a reader of a report would most likely want next.
#pragma once

#include "selection/breakdown.h"

// A sentence that ends in the command, or NULL if the report suggests none. `leader` is the table's
// first row. The caller frees it.
char *next_step(const Selection *selection, const BreakdownRow *leader);
