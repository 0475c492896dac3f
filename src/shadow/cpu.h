// What the shadow stack keeps for each vCPU, and what all of them share.
#pragma once

#include "shadow/parked.h"
#include "unwind/code_cache.h"

typedef struct {
    Parked *parked;
    CodeCache *code_cache; // for its limits
    // Every block since the guest's reset has been seen, so a thread that is new has just begun.
    _Atomic bool from_reset;
} ShadowMachine;

typedef struct ShadowCpu ShadowCpu;
struct ShadowCpu {
    ShadowBlock *block; // that runs
    uint64_t sp;        // at its start
    uint64_t ceiling;   // a higher stack pointer has left the innermost frame
    uint64_t instructions;
    const uint8_t *env; // QEMU's
    uint8_t env_shift;  // 1 if it keeps registers twice as far apart as the blocks take them to be
    ShadowThread *thread; // NULL before the first block
    ShadowMachine *machine;
    struct Meter *meter; // NULL if stacks alone are wanted
    // What the CPU says of the trap that it has just entered. May be NULL.
    TrapCause (*read_cause)(ShadowCpu *cpu);
};
