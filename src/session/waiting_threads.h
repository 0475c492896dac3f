// Finds the stacks of the threads that no vCPU runs: from the guest's own list where qprof knows
// that, since it is complete, and else from the plugin's shadow stack.
#pragma once

#include "sampler/sampler.h"
#include "session/task_source.h"

typedef struct WaitingThreads WaitingThreads;

// The plugin watches from now on. Fails if neither way is open.
WaitingThreads *waiting_threads_open(Guest *guest, Collector *collector, TaskSource *tasks,
                                     GPtrArray *notes, GError **error);
void waiting_threads_free(WaitingThreads *waiting);

// Whether only those threads are known that switch while qprof watches.
bool waiting_threads_need_watching(const WaitingThreads *waiting);

// While the guest stands still, delivers a span for each. One that the list gave is SPAN_RAN_ON,
// and may be a running thread's. False if another vCPU, or another moment, may do better.
bool waiting_threads_deliver(WaitingThreads *waiting, const CpuProbe *probe);

// Whether another look may find them where this one did not.
bool waiting_threads_may_appear(const WaitingThreads *waiting);

// What the user should know of the threads that were delivered; or NULL.
const char *waiting_threads_warning(const WaitingThreads *waiting);
