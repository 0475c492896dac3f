// A counter on each vCPU for every run of instructions, and the queue of what they have gained.
// The caller serializes all calls; translated code adds to the counters meanwhile.
#pragma once

#include "api/qemu_api.h"
#include "channel/count_channel.h"
#include "channel/ring.h"

typedef struct Counter Counter;

void counters_install(unsigned max_cpus);
void counters_add_cpu(unsigned cpu, bool shares_thread);

// The same run gives the same counter, however often it is translated. NULL if there is no room.
Counter *counters_find(const CountedRun *run);

// Has the counter rise whenever this instruction begins.
void counters_place(Counter *counter, QemuInstruction *instruction);

// Adds one, from a callback in that vCPU's thread. These two need no lock.
void counters_add(Counter *counter, unsigned cpu);
// Which vCPU to count on, given the index that QEMU passed to a callback.
unsigned counters_cpu(unsigned index);

// Queues what was gained since the last call, or drops it.
void counters_collect(bool keep);

// Moves the queue to the ring. False if some of it did not fit.
bool counters_send(Ring *ring);

// Forgets the runs and the queue. With `recycle`, no translated code is left that uses a counter.
void counters_forget(bool recycle);
