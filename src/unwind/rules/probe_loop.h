// A large frame is allocated a page at a time, by a loop that moves the stack pointer until it
// meets a limit in another register. Inside the loop only that register tells where the frame is.
#pragma once

#include "arch/isa.h"

// The machine register that holds the limit, or MACHINE_UNKNOWN unless `address` is in such a loop.
unsigned probe_loop_limit(Isa isa, Memory *code, uint64_t address);
