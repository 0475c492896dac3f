// Two callers hand their own callback to one shared function. Each call is over in a few
// nanoseconds, and the code alone does not tell which caller goes with which callback.
#include "small.h"

typedef unsigned Callback(unsigned x);

FUNCTION unsigned leaf_a(unsigned x)
{
    return (x ^ x << 13) + sink + 1;
}

FUNCTION unsigned leaf_b(unsigned x)
{
    spin(1);
    return (x ^ x >> 7) + sink + 2;
}

FUNCTION unsigned shared(unsigned x, Callback *volatile const *callback)
{
    return (*callback)(x) + 3;
}

FUNCTION unsigned caller_a(unsigned x)
{
    Callback *volatile callback = leaf_a;
    return shared(x, &callback) + 4;
}

FUNCTION unsigned caller_b(unsigned x)
{
    Callback *volatile callback = leaf_b;
    return shared(x, &callback) + 5;
}

void guest_main(void)
{
    while (!stop)
        sink = caller_b(caller_a(sink));
}
