#include "sample/pacer.h"

#include <glib.h>

#include "base/clock.h"

// A hiccup of the host is made up for, in samples and in pause allowance. A long gap is not, since
// a burst of samples would all show the same thing.
#define MAX_BACKLOG_NS (50 * NS_PER_MS)

Pacer pacer_start(int64_t now_ns, double frequency, double max_pause)
{
    Pacer pacer = {schedule_start(now_ns, (int64_t)(NS_PER_SECOND / frequency)), max_pause, now_ns};
    pacer.due_ns = schedule_next(&pacer.schedule, now_ns);
    return pacer;
}

void pacer_resume(Pacer *pacer, int64_t now_ns)
{
    if (pacer->due_ns < now_ns)
        pacer->due_ns = schedule_next(&pacer->schedule, now_ns);
}

void pacer_advance(Pacer *pacer, int64_t now_ns, int64_t pause_ns)
{
    int64_t earliest_ns = now_ns - MAX_BACKLOG_NS;
    pacer->taken++;
    if (pause_ns > 0 && pacer->max_pause > 0) {
        pacer->usual_pause_ns +=
            (pause_ns - pacer->usual_pause_ns) / (int64_t)MIN(pacer->taken, 16);
        pacer->paid_until_ns = MAX(pacer->paid_until_ns, earliest_ns - pause_ns) +
                               (int64_t)((double)pause_ns / pacer->max_pause);
        // The next pause is paid for in advance, so that the share holds whenever sampling ends.
        int64_t allowed_ns =
            pacer->paid_until_ns + (int64_t)((double)pacer->usual_pause_ns / pacer->max_pause);
        pacer->put_off += allowed_ns > MAX(pacer->schedule.slot_ns, now_ns);
        earliest_ns = MAX(earliest_ns, allowed_ns);
    }
    pacer->due_ns = schedule_next(&pacer->schedule, earliest_ns);
    // Even when behind, the guest gets to run between two samples.
    pacer->due_ns = MAX(pacer->due_ns, now_ns + MIN(pause_ns, pacer->schedule.period_ns / 4));
}
