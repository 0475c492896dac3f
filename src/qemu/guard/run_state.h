// The one place that knows whether the guest is paused, and whose pause it is. Two rules depend on
// it: qprof ends every pause that it began, and never ends one that the guest's owner began.
//
// The clients that pause the guest tell it each step, and it passes them on to the guard:
//
//                     claim                    end, confirmed
//   NOT HELD  ----------------->  HELD  ----------------------->  NOT HELD
//      ^                          |  |
//      +------- disown -----------+  |  end, unconfirmed
//       it was paused already        +------------------------->  LEFT TO THE GUARD
//
// The guard's mark is set in HELD and LEFT TO THE GUARD. A claim comes before the request to pause,
// and an end after the request to resume, so the mark covers the whole pause wherever qprof dies.
#pragma once

#include "qemu/guard/guard.h"
#include "qemu/qmp/qmp.h"

// Each connection ends its own pause, so one's failed attempt must not cancel the other's claim.
typedef enum {
    PAUSE_BY_QMP,
    PAUSE_BY_GDB,
    PAUSE_ROUTE_COUNT,
} PauseRoute;

typedef struct RunState RunState;

// Both are borrowed, and `qmp` may be NULL. Free it with g_free().
RunState *run_state_new(Guard *guard, Qmp *qmp);

// By the events that QMP has taken in so far; a guest that qprof has asked to resume counts as
// running. Without QMP, it is false only if the last attempt to pause found the guest paused.
bool run_state_is_running(const RunState *run);

bool run_state_is_held(const RunState *run, PauseRoute route);

// Call it before sending anything that pauses the guest, or to take over a breakpoint's pause.
void run_state_claim(RunState *run, PauseRoute route);

// The guest has turned out to be paused already, so no request to resume may follow.
void run_state_disown(RunState *run, PauseRoute route);

// The request to resume has been sent. Unless QEMU has confirmed it, the guard repeats it once
// qprof has gone. Returns the time since the claim.
int64_t run_state_end(RunState *run, PauseRoute route, bool confirmed);

// The gdbstub has been asked to resume the guest. QMP's RESUME event comes later, and until then
// the pause must not be taken for the owner's.
void run_state_expect_resume(RunState *run);

// A pause that was disowned is not a breakpoint's either; see guard_mark_found_paused().
void run_state_rule_out_trap(RunState *run);

// Call it before making a connection to the gdbstub that only the guard will use. That pauses the
// guest, which the guard is to resume if it runs now.
void run_state_leave_to_guard(RunState *run);
