// Frames for which a compiler bases the CFA on a scratch register, or moves sp by a varying amount.
#include "small.h"

FUNCTION void leaf(volatile char *buffer)
{
    *buffer = 1;
    spin(3);
}

// -fstack-clash-protection allocates this in a loop, a page at a time.
FUNCTION void probed(void)
{
    char buffer[40000];
    leaf(buffer);
}

FUNCTION void variable(unsigned size)
{
    char buffer[size];
    leaf(buffer);
}

// On x86, gcc reaches such a frame's arguments and return address through r10 or ecx.
FUNCTION void realigned(unsigned size)
{
    char aligned[64] __attribute__((aligned(64)));
    char buffer[size];
    leaf(aligned);
    leaf(buffer);
}

FUNCTION void outer(void)
{
    probed();
    variable(9000 + stop);
    realigned(100 + stop);
}

void guest_main(void)
{
    while (!stop)
        outer();
}
