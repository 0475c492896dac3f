// Half of the time, the stack holds the return address of another call than the one that was made.
// No walk of the stack can know that. It needs a frame record, as on AArch64 and x86.
#include "small.h"

static Word first_return;

FUNCTION void work(void)
{
    volatile Word *slot = (Word *)__builtin_frame_address(0) + 1;
    Word own = *slot;
    if (!first_return)
        first_return = own;
    *slot = first_return;
    spin(10000);
    *slot = own;
}

void guest_main(void)
{
    while (!stop) {
        work();
        work();
    }
}
