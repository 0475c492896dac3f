// Plain calls, which keep many values in callee-saved registers. With ENDLESS, the compiler knows
// that guest_main() never returns.
#include "small.h"

FUNCTION unsigned leaf(unsigned x)
{
    spin(3);
    return x + sink;
}

FUNCTION unsigned middle(unsigned x)
{
    unsigned a = leaf(x), b = leaf(a), c = leaf(b);
    return a * b + c + x;
}

FUNCTION unsigned outer(unsigned x)
{
    unsigned a = middle(x), b = middle(a), c = middle(b), d = middle(c), e = middle(d);
    return a * b + c * d + e * x;
}

void guest_main(void)
{
#ifdef ENDLESS
    for (;;)
#else
    while (!stop)
#endif
        sink = outer(sink);
}
