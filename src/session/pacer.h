// When a sampler that must be asked takes its next sample: at the rate asked for, unless that would
// hold the guest paused for more than its share of the time.
#pragma once

#include "channel/schedule.h"

typedef struct {
    Schedule schedule;
    double max_pause;
    int64_t paid_until_ns; // when the pauses so far will have shrunk to their share
    int64_t usual_pause_ns;
    int64_t due_ns;
    uint64_t taken;
    uint64_t put_off; // of those, how many waited for the share
} Pacer;

Pacer pacer_start(int64_t now_ns, double frequency, double max_pause);

// The time that a sample stands for, at the rate that the pauses allow.
int64_t pacer_period(const Pacer *pacer);

// Before a sample: gives up those that it comes too late for, and returns their number.
uint64_t pacer_skip(Pacer *pacer, int64_t now_ns);

// A sample has ended at `now_ns`, and paused the guest for `pause_ns`. Moves due_ns on.
void pacer_advance(Pacer *pacer, int64_t now_ns, int64_t pause_ns);

// The guest runs again after its owner's pause, for which no samples are owed.
void pacer_resume(Pacer *pacer, int64_t now_ns);
