// Follows the host threads of the vCPUs, for the samplers that look at QEMU from outside.
#pragma once

#include "qemu/guest.h"
#include "sampler/collector.h"

typedef struct ThreadWatch ThreadWatch;

// NULL if QEMU's threads cannot be seen, as on another host.
ThreadWatch *thread_watch_new(Guest *guest);
void thread_watch_free(ThreadWatch *watch);

// Before each round of samples: tells the collector how long each thread has waited for a core.
void thread_watch_read(ThreadWatch *watch, Collector *collector, int64_t period_ns);
