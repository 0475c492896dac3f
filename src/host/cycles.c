#include "host/cycles.h"

#define CALIBRATION_NS (3 * NS_PER_MS)
#define SYNC_TRIES 3

// The thread may lose its core between two readings, so the closest pair counts.
void cycle_clock_sync(CycleClock *clock)
{
    uint64_t closest = UINT64_MAX;
    for (unsigned i = 0; i < SYNC_TRIES; i++) {
        uint64_t before = cycles_now();
        int64_t ns = clock_now_ns();
        uint64_t gap = cycles_now() - before;
        if (gap <= closest) {
            closest = gap;
            clock->cycles = before + gap / 2;
            clock->ns = ns;
        }
    }
}

CycleClock cycle_clock_calibrate(void)
{
    CycleClock first = {0};
    CycleClock last = {0};
    cycle_clock_sync(&first);
    clock_sleep_until(first.ns + CALIBRATION_NS);
    cycle_clock_sync(&last);
    last.scale = (int64_t)((double)(last.ns - first.ns) * (1 << CYCLE_SCALE_BITS) /
                           (double)(last.cycles - first.cycles + 1));
    return last;
}
