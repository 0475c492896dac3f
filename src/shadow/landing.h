// Where an indirect branch has landed, when that is not simply in the innermost frame's caller: in
// an outer frame, in the code that a trap struck, or in another thread.
#pragma once

#include "shadow/cpu.h"

typedef enum {
    LANDED_RETURN, // in the caller of frame `depth`, which has ended with all above it
    LANDED_JUMP,   // somewhere else in frame `depth` less one; all above it have ended
    LANDED_STRUCK, // likewise, where a trap struck that frame
    LANDED_TRAP,   // likewise, but in another trap
    LANDED_ABOVE,  // in a caller of the root, whose call was not seen
    LANDED_NEW,    // in a thread that has not been seen
} LandingKind;

typedef struct {
    LandingKind kind;
    uint32_t own_depth;   // how many of the running thread's frames are left
    ShadowThread *thread; // the parked one that goes on, if any; `depth` is then about its frames
    uint32_t depth;
} Landing;

Landing landing_find(const ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to, uint64_t sp);

// Whether the branch cannot have led to this block, so that a trap must have.
bool landing_is_trap(const ShadowCpu *cpu, const Edge *edge, const ShadowBlock *to, uint64_t sp);
