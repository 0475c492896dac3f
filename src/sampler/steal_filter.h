// Sets aside the samples that fell while the host kept a vCPU off its core.
//
// The host tells of such a wait only once it is over. So each vCPU's samples are held until its
// thread is known to have had a core since, and a wait is paid for with the latest of them.
#pragma once

#include <glib.h>

#include "base/sample.h"
#include "host/thread_times.h"

typedef struct StealFilter StealFilter;

// Each vCPU's samples are released in the order in which they were added.
StealFilter *steal_filter_new(void (*release)(void *context, const Sample *sample), void *context);
void steal_filter_free(StealFilter *steal_filter);

// Give a reading after the samples that came before it, and with times on their clock.
// `period_ns` is the time that a weight of 1 stands for.
void steal_filter_note(StealFilter *steal_filter, uint32_t cpu, const ThreadTimes *times,
                       int64_t period_ns);

// The samples of a vCPU without a reading are released at once.
void steal_filter_add(StealFilter *steal_filter, const Sample *sample);

// Releases all, and forgets the readings. For the end of sampling, or a gap in it.
void steal_filter_close(StealFilter *steal_filter);
