// Whose time is sampled: --clock, and what QEMU's -icount makes of it.
#pragma once

#include "base/setup.h"
#include "qemu/guest.h"

typedef enum {
    CLOCK_WISH_NONE,
    CLOCK_WISH_HOST,
    CLOCK_WISH_GUEST,
} ClockWish;

// The clock to offer the samplers. Only the plugin can keep the guest's.
RecordingClock clock_choose(ClockWish wish, const Guest *guest);

// The default rate of a sampler, lowered where the guest's seconds have few instructions.
double clock_default_frequency(const RecordingClock *clock, double usual);
