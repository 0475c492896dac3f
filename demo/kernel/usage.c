#include "kernel/usage.h"

#include "kernel/clock.h"

static struct usage usage;
static uint64_t entered_at;

void usage_enter_kernel(void)
{
    usage.kernel_entries++;
    entered_at = clock_ticks();
}

void usage_leave_kernel(void)
{
    usage.kernel_ticks += clock_ticks() - entered_at;
}

struct usage usage_take(void)
{
    struct usage taken = usage;
    usage = (struct usage){0};
    return taken;
}
