/* No call here returns, so each is its function's last instruction. */
#include "machine.h"

AS_WRITTEN NORETURN static void panic(unsigned cpu)
{
    if (cpu == 0)
        console_print("panic: halting\n");
    cpu_halt();
}

AS_WRITTEN NORETURN static void panic_inner(unsigned cpu)
{
    panic(cpu);
}

AS_WRITTEN NORETURN static void panic_outer(unsigned cpu)
{
    panic_inner(cpu);
}

AS_WRITTEN void panic_run(unsigned cpu)
{
    panic_outer(cpu);
}
