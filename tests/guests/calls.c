/* The functions are short, so that many samples land in a prologue or an epilogue. */
#include "guest.h"

AS_WRITTEN static void calls_tiny(void)
{
    keep();
}

AS_WRITTEN static void calls_leaf(unsigned count)
{
    spin(count);
}

AS_WRITTEN static void calls_big_frame(void)
{
    char buffer[600];

    __asm__ volatile("" : : "r"(buffer) : "memory");
    spin(20);
    calls_tiny();
    keep();
}

AS_WRITTEN static void calls_branch(void)
{
    calls_leaf(60);
    calls_tiny();
    calls_big_frame();
    calls_tiny();
    keep();
}

static void calls_even(unsigned remaining);

AS_WRITTEN static void calls_odd(unsigned remaining)
{
    calls_even(remaining - 1);
    spin(5);
}

AS_WRITTEN static void calls_even(unsigned remaining)
{
    if (remaining)
        calls_odd(remaining - 1);
    else
        calls_leaf(100);
    keep();
}

AS_WRITTEN static void calls_tail_target(unsigned count)
{
    calls_tiny();
    spin(count);
}

AS_WRITTEN static void calls_tail_second(unsigned count)
{
    spin(count);
    calls_tail_target(count + 10);
}

AS_WRITTEN static void calls_tail_first(unsigned count)
{
    spin(count);
    calls_tail_second(count + 10);
}

AS_WRITTEN static void calls_dispatch(void)
{
    calls_tail_first(20);
    keep();
}

AS_WRITTEN void calls_run(void)
{
    for (;;) {
        calls_branch();
        calls_even(6);
        calls_dispatch();
    }
}
