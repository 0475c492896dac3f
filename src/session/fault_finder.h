// Finds the fault that a paused vCPU is handling, and the stack that faulted. The fault registers
// outlive their handler, so they are believed only where the vCPU's stack lies in the code that
// the fault's vector leads to, or where the CPU's mode proves it.
#pragma once

#include "arch/fault.h"
#include "sampler/sampler.h"

typedef enum {
    FAULT_NONE,
    FAULT_HANDLING,
    FAULT_LOOP,
    FAULT_SHUTDOWN, // it has made the CPU reset the machine
} FaultKind;

typedef struct {
    FaultKind kind;
    Trap trap;
    bool at_entry;    // the vCPU stands at the handler's first instruction, and will leave it
    bool no_handler;  // the vector holds no code
    bool overwritten; // the handler itself faulted, which has replaced the first fault's registers
    bool by_link;     // the first fault's callers were found by the link register
    bool doubtful;    // other traps lead to the same code, and nothing shows which was taken
    bool imminent;    // with FAULT_NONE: the vCPU stands at an instruction that may fault again
    int32_t frame;    // the one that faulted, or -1
} Fault;

// `frames` is an array of Frame that holds the vCPU's walked stack. Where the walk did not reach
// the code that faulted, it and `end` are completed.
Fault fault_find(Collector *collector, CpuProbe *probe, bool shut_down, GArray *frames,
                 StackEnd *end);

// The cause, with its address if there is one. The caller frees it.
char *fault_summary(const Fault *fault);
