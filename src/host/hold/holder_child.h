// The process that stops threads with ptrace, to answer the questions on a HoldBoard.
#pragma once

#include "host/hold/hold_board.h"

// Its functions run in that process. They see qprof's memory as it was at the fork, and must leave
// their results in shared memory.
typedef struct {
    // Runs while the slot's thread stands still, so it must be quick. It may be called twice for
    // one question; the second result counts.
    void (*read)(void *context, unsigned slot);
    // Undoes what `read` did to QEMU, if qprof dies. May be NULL.
    void (*leave)(void *context);
    void *context;
    // What is to be read is up to date only once the thread has left its system call.
    bool wakes_sleepers;
} HolderJob;

// A byte on the channel says that there are questions, and one back that all have answers. The
// process ends when the channel closes.
_Noreturn void holder_child_main(HoldBoard *board, pid_t qemu, const HolderJob *job, int channel);
