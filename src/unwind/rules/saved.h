// Where the registers that some code began with are by now. For the scanners' own use.
#pragma once

#include "unwind/rules/machine.h"

// Where on its first stack the code has put that register's first value, relative to the CFA.
Place saved_on_stack(const Machine *machine, unsigned number);

// Where that value is now, on a stack or in a register.
Place saved_in_frame(const Machine *machine, unsigned number);

// Likewise, or else anywhere in memory.
Place saved_anywhere(const Machine *machine, unsigned number);

// Where the return address is now that a call pushed.
Place saved_pushed_return(const Machine *machine);

// Where the first stack pointer is now, as a rule's CFA. `limit` is as probe_loop_limit() says.
Place saved_stack_pointer(const Machine *machine, unsigned limit);

// How many of the registers that any call may change the code has written to memory.
unsigned saved_scratch_count(const Machine *machine);
