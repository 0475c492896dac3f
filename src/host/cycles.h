// The host's monotonic clock, read through the processor's own counter. That is several times
// quicker than asking the system, which matters when every call of a guest is timed.
#pragma once

#include "base/clock.h"

static inline uint64_t cycles_now(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#else
    return (uint64_t)clock_now_ns();
#endif
}

#define CYCLE_SCALE_BITS 24

// One moment by both clocks, and their ratio.
typedef struct {
    uint64_t cycles;
    int64_t ns;
    int64_t scale; // nanoseconds in 2^CYCLE_SCALE_BITS cycles
} CycleClock;

// It takes a few milliseconds.
CycleClock cycle_clock_calibrate(void);

// Brings the two together again.
void cycle_clock_sync(CycleClock *clock);

static inline int64_t cycle_clock_ns(const CycleClock *clock)
{
    __int128 cycles = (int64_t)(cycles_now() - clock->cycles);
    return clock->ns + (int64_t)(cycles * clock->scale >> CYCLE_SCALE_BITS);
}
