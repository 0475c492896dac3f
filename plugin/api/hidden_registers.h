// Reads the registers that the plugin interface does not offer; see arch/cpu_env.h.
#pragma once

#include "arch/cpu_env.h"

typedef struct {
    CpuEnv env;
    uint64_t address; // of this vCPU's env; 0 while it has not been found
    unsigned misses;  // since then
} HiddenRegisters;

void hidden_registers_init(HiddenRegisters *hidden, const Arch *arch);

// Adds to `state`, which `reported` gave, what can be proved. Call it in the vCPU's thread, from a
// callback of translated code.
void hidden_registers_add(HiddenRegisters *hidden, const RawRegisters *reported, CpuState *state);
