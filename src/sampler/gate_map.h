// Tells which kind of trap an entry stub is for, by following the code from each of the CPU's
// gates.
#pragma once

#include "arch/fault.h"
#include "sampler/stack.h"

typedef struct GateMap GateMap;

GateMap *gate_map_new(void);
void gate_map_free(GateMap *map);

// `stub` is the outermost frame of the stack's innermost trap.
TrapCause gate_map_cause(GateMap *map, uint32_t cpu, const Stack *stack, const Frame *stub);

// No sampler shows where x86 keeps its gates. If the map needs that now, this returns the table
// whose registers are to be read from that vCPU, and else NULL.
const FaultTable *gate_map_question(GateMap *map, uint32_t *cpu);
void gate_map_answer(GateMap *map, const RawRegisters *raw);
