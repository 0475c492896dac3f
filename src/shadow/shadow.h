// The shadow stack: follows every call, return, trap and switch of threads from the order in which
// blocks run, and from the stack pointer at the start of each. docs/internals/calls.md has the
// method. It knows neither symbols nor QEMU's interface.
#pragma once

#include "shadow/cpu.h"

static inline uint64_t shadow_read_sp(const ShadowCpu *cpu, const ShadowBlock *block)
{
    uint64_t sp;
    memcpy(&sp, cpu->env + (block->sp_place << cpu->env_shift), sizeof sp);
    return sp & block->sp_mask;
}

// The quick way, after a block that ended: true if going on to this one changes no frame.
static inline bool shadow_run_on(ShadowCpu *cpu, ShadowBlock *block, uint64_t sp)
{
    const ShadowBlock *from = cpu->block;
    if ((block->offset != from->next && block->offset != from->inner) || block->special ||
        sp > cpu->ceiling)
        return false;
    cpu->block = block;
    cpu->sp = sp;
    cpu->instructions += block->count;
    return true;
}

// The vCPU begins `block`, after one that came so far.
void shadow_step(ShadowCpu *cpu, ShadowBlock *block, uint64_t sp, Progress progress);

// Forgets the running thread, as after a reset.
void shadow_restart(ShadowCpu *cpu);
