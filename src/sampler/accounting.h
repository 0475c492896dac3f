// Decides what a sample counts as: kernel, user, idle, stuck or parked.
#pragma once

#include "unwind/code_view.h"

// What has been seen of one vCPU since the last reset. Starts as zeros.
typedef struct {
    bool left_firmware;
    uint64_t last_pc;
} CpuPast;

typedef struct {
    uint32_t cpu;
    const CpuState *state;
    const Frame *frames;
    uint32_t depth;
    CodeView *code; // around the first frame
} CpuObservation;

// For a vCPU that is not in user mode. Brings `past` up to date.
SampleKind accounting_classify(const CpuObservation *observation, CpuPast *past);

// Whether a waiting vCPU has been left behind in firmware, given that some vCPU uses paging.
bool accounting_waits_unpaged(const CpuState *state);
