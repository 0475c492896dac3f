// The timer's half of sampling: at each tick, tells qprof what every vCPU is doing, and asks those
// that run for a capture. All of it is for the plugin's own thread.
#pragma once

#include "vcpu.h"

// The channel is in use until the last tick. By the guest's clock, running vCPUs make their own
// ticks, and the timer only those of the others.
// `raise` has a vCPU make a capture at its next block.
void ticker_start(Channel *channel, bool guest_clock, void (*raise)(unsigned cpu));

// Starts to follow how long the vCPU waits for a core of the host, unless that has begun.
void ticker_watch_core(Vcpu *cpu);
// Where vCPUs are known only once they run: tells qprof now whether stolen time will be seen.
void ticker_expect_cores(void);

// Takes one sample of every vCPU. The timer has missed so many since the last.
void ticker_tick(uint64_t missed);
