// Where samplers deliver: turns a vCPU's state into a stack, and hands it on.
#pragma once

#include "arch/arch.h"

typedef struct Collector Collector;

// Walks the stack of one vCPU now. `time_ns` is from clock_now_ns(). `memory` is that vCPU's
// virtual memory, from which stacks and code are read; NULL records the pc alone.
void collector_add(Collector *collector, int64_t time_ns, uint32_t cpu, const CpuState *state,
                   Memory *memory);
