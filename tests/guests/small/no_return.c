// Functions that end in a call which never returns. Whoever reads on past `die` finds the trap
// stub of no_return.S, and past `culprit` an ordinary return with another frame's size.
#include "small.h"

#define NEVER_RETURNS FUNCTION __attribute__((noreturn))

NEVER_RETURNS void hang(void)
{
    for (;;)
        sink = 1;
}

__attribute__((section(".text.ordered.1"))) NEVER_RETURNS void die(void)
{
    hang();
}

__attribute__((section(".text.ordered.3"))) NEVER_RETURNS void culprit(void)
{
    volatile unsigned char buffer[64];
    buffer[0] = 1;
    sink = buffer[0];
    die();
}

void guest_main(void)
{
    if (!stop)
        culprit();
}
