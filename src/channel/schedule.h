// When to sample: once in each period, at a random moment within it. That keeps the rate exact,
// and cannot lock on to the guest's timer. Pure.
#pragma once

#include <stdint.h>

// An ordinary wake-up is this late, which at a high rate is several periods.
#define SCHEDULE_SLACK_NS 150000

typedef struct {
    int64_t period_ns;
    int64_t slot_ns; // the start of the next period
    uint64_t random;
} Schedule;

static inline Schedule schedule_start(int64_t now_ns, int64_t period_ns)
{
    return (Schedule){period_ns > 0 ? period_ns : 1, now_ns, (uint64_t)now_ns | 1};
}

// Gives up the periods that are over, and returns how many steps of `step_ns` that makes. To make
// them up in a burst would charge them all to one instant.
static inline int64_t schedule_skip(Schedule *schedule, int64_t now_ns, int64_t step_ns)
{
    int64_t late_ns = now_ns - SCHEDULE_SLACK_NS - schedule->slot_ns;
    int64_t steps = late_ns > 0 && step_ns > 0 ? late_ns / step_ns : 0;
    schedule->slot_ns += steps * step_ns;
    return steps;
}

static inline int64_t schedule_next(Schedule *schedule)
{
    schedule->random ^= schedule->random << 13;
    schedule->random ^= schedule->random >> 7;
    schedule->random ^= schedule->random << 17;
    int64_t moment =
        schedule->slot_ns + (int64_t)(schedule->random % (uint64_t)schedule->period_ns);
    schedule->slot_ns += schedule->period_ns;
    return moment;
}
