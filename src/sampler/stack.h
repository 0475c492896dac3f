// One vCPU's call stack on its way from a sampler to a sample.
#pragma once

#include "expr/task_query.h"
#include "sampler/stack_owners.h"
#include "unwind/walk.h"

typedef struct {
    CpuState state;
    Memory *code; // the vCPU's memory as it is by now; may be NULL
    StackEnd end;
    uint32_t depth;
    Frame *frames; // with room for WALK_MAX_DEPTH + 1
    // The walk may have begun at the wrong point, so that any word may stand for the next frame. To
    // keep data out of the code cache, a new page is then taken only for a word that follows a
    // call.
    bool tentative;
    const TrapRecord *trap; // one that the walk may come to, or has crossed; may be NULL
    Memory *trap_code;      // as `code`, for the context that it interrupted
    int64_t captured_ns;    // when the plugin read the state; 0 if that was just now
    Memory *trap_stack;     // the copy to read once the walk crosses `trap`; NULL for the same
    WalkTrail trail;
    TaskAccount task;
    bool shadowed;       // the shadow stack gave its frames, and the rest in place of the trail
    StackOwner owner;    // if the shadow stack tells
    const char *verdict; // of the shadow stack, as a witness to these frames; or NULL
} Stack;
