// Whether two recordings were taken alike enough to be compared.
#pragma once

#include "selection/selection.h"

// Fails if they cannot be. Adds to `warnings`, which owns its strings, whatever may distort the
// comparison and is not there yet.
bool comparable_check(const Selection *first, const Selection *other, GPtrArray *warnings,
                      GError **error);
