// The thread's entry function is `entry`, which is called through a pointer. All of its time goes
// to `work`, to which `hand_on` makes a tail call.
#include "small.h"

FUNCTION void work(void)
{
    while (!stop)
        spin(100);
}

FUNCTION void hand_on(void)
{
    sink = 1;
    work();
}

FUNCTION void entry(void)
{
    hand_on();
    sink = 2;
}

void guest_main(void)
{
    void (*volatile chosen)(void) = entry;
    chosen();
    sink = 3;
}
