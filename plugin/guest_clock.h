// Samples by the guest's own clock: each instruction counts a word down, and a block that finds it
// below zero takes the samples that are due.
#pragma once

#include "api/qemu_api.h"
#include "channel/channel.h"
#include "channel/schedule.h"

// One vCPU's, in instructions. All zeros is a fresh one.
typedef struct {
    Schedule schedule;
    int64_t due; // the instruction at which the word goes below zero
} GuestClock;

void guest_clock_watch(QemuBlock *block, QemuWord countdown, QemuCallback on_due, void *data);

// In the vCPU's thread. Sets the word for the next sample, `gap` instructions on at the average.
GuestTicks guest_clock_take(GuestClock *clock, int64_t *countdown, int64_t gap);
