// Where each thread of a selection waited, and for how long. The threads that ran most come first.
#pragma once

#include "selection/selection.h"

// The waits with one stack, for one reason.
typedef struct {
    uint64_t ns;
    uint64_t count;
    uint32_t frame; // the innermost, of the selection
    bool preempted;
    bool open; // the last of them had not ended
} WaitPlace;

typedef struct {
    const Task *thread, *process;
    uint64_t ran_ns; // without halts
    uint64_t halted_ns;
    uint64_t blocked_ns, preempted_ns;
    uint64_t count;
    GArray *places; // of WaitPlace, the longest first
} WaitingThread;

// An array of WaitingThread, for a profile that off_cpu_weigh() has weighed.
GArray *wait_table_new(const Selection *selection);
