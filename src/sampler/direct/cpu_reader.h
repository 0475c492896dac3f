// Reads a vCPU's registers out of its object in QEMU's process.
#pragma once

#include "channel/cpu_copy.h"
#include "host/host_ram.h"
#include "sampler/direct/cpu_layout.h"

typedef struct {
    pid_t qemu;
    HostRam *ram;
    const CpuLayout *layout;
} CpuReader;

// Sets all of the copy but its stacks.
void cpu_reader_read(const CpuReader *reader, const CpuPlace *place, CpuCopy *copy);
