// The questions that qprof puts about QEMU's threads, and their answers, in shared memory. Whoever
// holds the threads answers: a child process of qprof, or the threads themselves in a signal
// handler.
#pragma once

#include <stdatomic.h>

#include "host/thread_times.h"

#define HOLDER_SLOTS 1024

typedef struct {
    // 0 if the thread was read. ESRCH if it has ended, ECHILD if whoever answers has, and EPERM if
    // ptrace is forbidden or something else traces the thread.
    int error;
    int64_t still_since_ns;
    int64_t held_ns;    // for how long it was kept from running
    ThreadTimes before; // as the question was taken up
    bool woken;         // it slept until then, and had to run only for the answer's sake
} HolderAnswer;

// qprof moves a slot from FREE to ASKED, and from ANSWERED to FREE. The other side moves it from
// ASKED to ANSWERED. Each store of a state publishes what its side wrote before, the reader's
// results too.
typedef enum {
    SLOT_FREE,
    SLOT_ASKED,
    SLOT_ANSWERED,
} HoldState;

typedef struct {
    _Atomic HoldState state;
    pid_t thread;
    _Atomic bool must_hold;
    HolderAnswer answer;
} HoldSlot;

typedef struct {
    _Atomic unsigned used; // no slot from here on has ever been asked
    HoldSlot slots[HOLDER_SLOTS];
} HoldBoard;
