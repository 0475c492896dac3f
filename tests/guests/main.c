/* Chooses the workload from the command line. */
#include "machine.h"

static bool has_option(const char *option)
{
    for (const char *at = machine_command_line(); *at; at++) {
        unsigned length = 0;
        while (option[length] && at[length] == option[length])
            length++;
        if (!option[length] && (at[length] == ' ' || !at[length]))
            return true;
    }
    return false;
}

AS_WRITTEN void guest_main(unsigned cpu)
{
    if (cpu == 0) {
        if (!has_option("cpus=solo"))
            machine_start_cpus();
        console_print("\nready\n");
    }
    if (has_option("workload=recursion"))
        recursion_run();
    if (has_option("workload=calls"))
        calls_run();
    if (has_option("workload=mixed"))
        mixed_run(cpu);
    if (has_option("workload=split"))
        split_run();
    if (has_option("workload=shares"))
        shares_run(has_option("subject=doubled"), has_option("minor=halved"));
    if (has_option("workload=panic"))
        panic_run(cpu);
#ifdef GUEST_PIT
    if (cpu == 0 && has_option("workload=pit"))
        pit_run();
#endif
#ifdef GUEST_GAPS
    if (cpu == 0 && has_option("workload=gaps"))
        gaps_run();
#endif
#ifdef GUEST_WILD
    if (cpu == 0 && has_option("workload=wild"))
        wild_run();
#endif
    if (cpu == 0 && has_option("workload=phases"))
        phases_run();
    if (cpu == 0 && has_option("workload=nested"))
        nested_run();
    if (cpu == 0 && !has_option("workload=idle"))
        console_print("no such workload: add workload=NAME to the command line\n");
    cpu_halt();
}
