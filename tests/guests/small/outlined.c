// Repeated instructions, which LLVM's machine outliner moves into functions of its own. It calls
// them with the return address in a scratch register, or through one.
#include "small.h"

volatile unsigned a, b, c, d;

FUNCTION void leaf(unsigned x)
{
    a = x;
}

#define CALLER(n)                                   \
    FUNCTION void caller_##n(void)                  \
    {                                               \
        a = b + 3, c = d ^ 5, b = a * 7, d = c - 9; \
        leaf(n);                                    \
        sink = n;                                   \
    }

// These have no frame, so their return address is only ever in a register.
#define FRAMELESS(n)                                    \
    FUNCTION void frameless_##n(void)                   \
    {                                                   \
        d = b + 13, a = d ^ 15, c = a * 17, b = c - 19; \
        sink = n;                                       \
    }

CALLER(1)
CALLER(2)
CALLER(3)
CALLER(4)
FRAMELESS(5)
FRAMELESS(6)
FRAMELESS(7)

FUNCTION void outer(void)
{
    caller_1();
    caller_2();
    caller_3();
    caller_4();
    frameless_5();
    frameless_6();
    frameless_7();
}

void guest_main(void)
{
    while (!stop)
        outer();
}
