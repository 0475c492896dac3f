// Decides what a sample counts as: kernel, user, idle, stuck or parked.
#pragma once

#include "unwind/code_view.h"

// What has been seen of one vCPU since the last reset. Starts as zeros.
typedef struct {
    bool left_firmware;
    uint64_t last_pc;
} CpuPast;

#define HALT_CACHE_SIZE 256

typedef struct {
    uint64_t pc;
    uint32_t page;
    uint8_t isa;
    bool placed; // the page's file was known, and so where its functions start
    bool follows_halt;
} HaltVerdict;

// For vCPUs that do not say whether they are halted: the pcs whose last bytes look like a halt.
// Starts as zeros.
typedef struct {
    HaltVerdict entries[HALT_CACHE_SIZE];
} HaltCache;

typedef struct {
    uint32_t cpu;
    const CpuState *state;
    const Frame *frames;
    uint32_t depth;
    CodeView *code; // around the first frame
    HaltCache *halts;
} CpuObservation;

// For a vCPU that is not in user mode. Brings `past` up to date.
SampleKind accounting_classify(const CpuObservation *observation, CpuPast *past);

// Whether accounting_classify() would say SAMPLE_KERNEL whatever the code is.
bool accounting_surely_runs(const CpuState *state, const CpuPast *past);

// Whether a waiting vCPU has been left behind in firmware, given that some vCPU uses paging.
bool accounting_waits_unpaged(const CpuState *state);
