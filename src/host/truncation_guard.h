// Survives reads of a mapped file that someone has cut short, as `cp` does to its target.
// Such a read raises SIGBUS; between these two calls, on this thread, it yields zeros instead.
#pragma once

#include <stdbool.h>

void truncation_guard_enter(void);

// False if a read failed. The mapping then holds zeros for good, and must not be trusted again.
bool truncation_guard_leave(void);
