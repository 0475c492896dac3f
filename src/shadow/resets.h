// Tells when a vCPU has been reset. QEMU's word of that comes by way of qprof, thousands of blocks
// late. But a vCPU that was watched from its start shows it at once, by running its first block
// again.
#pragma once

#include "shadow/cpu.h"

typedef struct {
    uint32_t reported; // QEMU's count, as last heard
    uint64_t vector;
    bool knows_vector;
    bool ahead; // the vector has run since then
} ResetWatch;

// Call it before each shadow_step(). It restarts the shadow stack if need be.
void reset_watch_step(ResetWatch *watch, ShadowCpu *cpu, bool is_boot_cpu, const ShadowBlock *block,
                      uint32_t reported);
