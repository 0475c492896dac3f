// Copies a vCPU's registers and stacks out of QEMU's process. All of it is plain data, so that the
// holder's process can make a copy in shared memory, and qprof can walk it afterwards.
#pragma once

#include "host/host_ram.h"
#include "sampler/direct/cpu_layout.h"
#include "unwind/stack_copy.h"

#define CPU_COPY_BYTES (UINT64_C(256) * 1024)
#define CPU_COPY_VARIABLES 4

// What to copy besides the top of the stack, as earlier walks have needed it. Start with zeros.
typedef struct {
    StackLinks links;
    size_t stack_bytes; // of each stack, if more than the usual
    bool pointed_to;    // see stack_copy_add_pointed_to()
    unsigned variables_seen;
    uint64_t variables[CPU_COPY_VARIABLES]; // addresses off the stacks
} CopyNeeds;

typedef struct {
    int error;    // an errno, if the registers could not be read
    bool decoded; // see cpu_layout_decode()
    bool doubted; // likewise
    CpuState state;
    PrefetchTable prefetch; // it lasts from one copy to the next
    size_t size;
    uint8_t stacks[CPU_COPY_BYTES]; // see stack_copy.h
} CpuCopy;

typedef struct {
    pid_t qemu;
    const Arch *arch;
    HostRam *ram;
    const CpuLayout *layout;
} CopySource;

void cpu_copy_registers(CpuCopy *copy, const CopySource *source, const CpuPlace *place);

// Whether the registers are enough to find the stack.
bool cpu_copy_has_stack(const CpuCopy *copy);

// Follows cpu_copy_registers(). The vCPU must not have run since.
void cpu_copy_stacks(CpuCopy *copy, const CopySource *source, const CpuPlace *place,
                     CopyNeeds *needs);

// Takes note that `walk` ended at `address`, which is memory that the copy lacked.
void copy_needs_add(CopyNeeds *needs, const Walk *walk, uint64_t address);
