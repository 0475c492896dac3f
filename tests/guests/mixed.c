/* Each mode runs until its total reaches its share, so an overshoot is made up for next round. */
#include "machine.h"

#ifndef REPORT_ROUNDS
#define REPORT_ROUNDS 4
#endif

AS_WRITTEN static void mixed_kernel_work(void)
{
    spin(50000);
}

AS_WRITTEN static void mixed_user_work(void)
{
    cpu_spin_in_user_mode(50000);
    keep();
}

INLINE void work_until(void (*work)(void), uint64_t *total, uint64_t goal)
{
    while (*total < goal) {
        uint64_t start = cpu_cycles();
        work();
        *total += cpu_cycles() - start;
    }
}

AS_WRITTEN void mixed_run(unsigned cpu)
{
    uint64_t kernel = 0, user = 0, idle = 0, tenth = 0;

    for (unsigned rounds = 1;; rounds++) {
        tenth += 2 * SLEEP_MS * cpu_cycles_per_ms;
        work_until(mixed_kernel_work, &kernel, 5 * tenth);
        work_until(mixed_user_work, &user, 2 * tenth);
        work_until(cpu_sleep, &idle, 3 * tenth);
        if (cpu != 0 || rounds % REPORT_ROUNDS != 0)
            continue;
        console_print("timing:");
        console_field("rounds", rounds);
        console_field("kernel", kernel);
        console_field("user", user);
        console_field("idle", idle);
        console_print(" end\n");
    }
}
