// A closer look at one vCPU while a socket sampler has the guest paused: at registers that no
// sample needs, and that would make every pause longer.
#pragma once

#include "qemu/guest.h"

typedef struct {
    Guest *guest;
    Gdb *gdb; // NULL to ask through QMP
    uint32_t cpu;
    const CpuState *state;
    Memory *memory;   // may be NULL
    Memory *physical; // likewise
} CpuProbe;

// Those that QEMU does not show stay unknown.
void cpu_probe_registers(const CpuProbe *probe, const RegisterName *names, unsigned count,
                         RawRegisters *raw);

// Reads a device's register as the vCPU would, so it must be one that reading does not change.
bool cpu_probe_device(const CpuProbe *probe, uint64_t address, uint32_t *word);
