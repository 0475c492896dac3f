// When to sample: once in each period, at a random moment within it. That keeps the rate exact,
// and cannot lock on to the guest's timer. Pure.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t period_ns;
    int64_t slot_ns; // the start of the next period
    uint64_t random;
} Schedule;

static inline Schedule schedule_start(int64_t now_ns, int64_t period_ns)
{
    return (Schedule){period_ns > 0 ? period_ns : 1, now_ns, (uint64_t)now_ns | 1};
}

// The next moment. Periods that began before `not_before_ns` are given up.
static inline int64_t schedule_next(Schedule *schedule, int64_t not_before_ns)
{
    schedule->random ^= schedule->random << 13;
    schedule->random ^= schedule->random >> 7;
    schedule->random ^= schedule->random << 17;
    if (schedule->slot_ns < not_before_ns)
        schedule->slot_ns = not_before_ns;
    int64_t moment =
        schedule->slot_ns + (int64_t)(schedule->random % (uint64_t)schedule->period_ns);
    schedule->slot_ns += schedule->period_ns;
    return moment;
}
