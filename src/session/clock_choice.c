#include "session/clock_choice.h"

#include "base/clock.h"
#include "qemu/cli/icount.h"

// QEMU runs so many in some 20 to 100 microseconds, which leaves qprof time for each stack.
#define LEAST_DEFAULT_GAP 15625

RecordingClock clock_choose(ClockWish wish, const Guest *guest)
{
    g_auto(GStrv) arguments = guest->pid ? process_arguments(guest->pid) : NULL;
    Icount icount = icount_of(arguments);
    if (wish == CLOCK_WISH_HOST || (wish == CLOCK_WISH_NONE && !icount.on))
        return (RecordingClock){.icount = icount.on};
    return (RecordingClock){
        .instruction_ns = MAX(icount.instruction_ns, 1),
        .icount = icount.on,
        .nominal = !icount.instruction_ns,
        .without_idle = !icount.instruction_ns || !icount.sleeps,
    };
}

double clock_default_frequency(const RecordingClock *clock, double usual)
{
    if (!clock->instruction_ns)
        return usual;
    return MIN(usual, (double)NS_PER_SECOND / clock->instruction_ns / LEAST_DEFAULT_GAP);
}
