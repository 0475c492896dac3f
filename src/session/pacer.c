#include "session/pacer.h"

#include <glib.h>

#include "base/clock.h"

// A pause that was not used may be spent this much later.
#define MAX_SAVINGS_NS (50 * NS_PER_MS)

Pacer pacer_start(int64_t now_ns, double frequency, double max_pause)
{
    Pacer pacer = {schedule_start(now_ns, (int64_t)(NS_PER_SECOND / frequency)), max_pause, now_ns};
    pacer.due_ns = schedule_next(&pacer.schedule);
    return pacer;
}

void pacer_resume(Pacer *pacer, int64_t now_ns)
{
    if (pacer->due_ns >= now_ns)
        return;
    pacer->schedule.slot_ns = MAX(pacer->schedule.slot_ns, now_ns);
    pacer->due_ns = schedule_next(&pacer->schedule);
}

// The time in which a pause shrinks to its share.
static int64_t pause_price(const Pacer *pacer, int64_t pause_ns)
{
    return pacer->max_pause > 0 ? (int64_t)((double)pause_ns / pacer->max_pause) : 0;
}

int64_t pacer_period(const Pacer *pacer)
{
    return MAX(pacer->schedule.period_ns, pause_price(pacer, pacer->usual_pause_ns));
}

uint64_t pacer_skip(Pacer *pacer, int64_t now_ns)
{
    return schedule_skip(&pacer->schedule, now_ns, pacer_period(pacer));
}

void pacer_advance(Pacer *pacer, int64_t now_ns, int64_t pause_ns)
{
    Schedule *schedule = &pacer->schedule;
    pacer->taken++;
    if (pause_ns > 0 && pacer->max_pause > 0) {
        pacer->usual_pause_ns +=
            (pause_ns - pacer->usual_pause_ns) / (int64_t)MIN(pacer->taken, 16);
        pacer->paid_until_ns = MAX(pacer->paid_until_ns, now_ns - MAX_SAVINGS_NS - pause_ns) +
                               pause_price(pacer, pause_ns);
        // The next pause is paid for in advance, so that the share holds whenever sampling ends.
        int64_t allowed_ns = pacer->paid_until_ns + pause_price(pacer, pacer->usual_pause_ns);
        pacer->put_off += allowed_ns > MAX(schedule->slot_ns, now_ns);
        schedule->slot_ns = MAX(schedule->slot_ns, allowed_ns);
    }
    // Even when behind, the guest gets to run between two samples.
    int64_t due_ns = schedule_next(schedule);
    pacer->due_ns = MAX(due_ns, now_ns + MIN(pause_ns, schedule->period_ns / 4));
}
