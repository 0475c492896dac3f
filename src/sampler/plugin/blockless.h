// Samples a vCPU that is busy but runs no translated block, which the plugin cannot see. That is a
// vCPU whose trap vector cannot be fetched: it takes one fault after another.
#pragma once

#include "qemu/guest.h"

// For one vCPU. Starts as zeros, and is cleared whenever that vCPU has run a block.
typedef struct {
    int64_t thread;
    uint64_t busy_ns; // the CPU time of that thread when the wait was first noticed
} Blockless;

// True, with the vCPU's registers, once its thread has used the host's CPU for a while. A thread
// that the host keeps waiting has not. Does not pause the guest.
bool blockless_read(Blockless *watch, Guest *guest, uint32_t cpu, CpuState *state);
