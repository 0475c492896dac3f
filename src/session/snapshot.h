// Every vCPU's state, stack and fault, from one stop of the guest.
#pragma once

#include "session/fault_finder.h"
#include "session/session.h"

typedef struct {
    Sample sample; // it owns its frames
    Fault fault;
    Span span; // for a thread that no vCPU runs, in place of Sample.span
} CpuSnapshot;

// For a sampler that was opened with `snapshot`. Returns an array of CpuSnapshot, in the order of
// their vCPUs. Sets the session's guest_paused. Where a vCPU is entering a fault's handler, it
// stops the guest a few more times, to see whether that is a loop.
GArray *snapshot_take(Session *session, Sampler *sampler, GError **error);

// For a session with `threads`: the same from one stop, with the waiting threads in *waiting.
GArray *snapshot_take_threads(Session *session, GArray **waiting, GError **error);
