// Work whose counts are known. tests/test_coverage.py reads them from the comments.
#include "small.h"

INLINE void twice_inlined(void)
{
    sink = 1; // 40 times
}

INLINE void inlined_in_vain(void)
{
    sink = 2; // 0 times
}

FUNCTION static void never_called(void)
{
    sink = 3; // 0 times
}

FUNCTION static void step(unsigned round)
{
    twice_inlined(); // 30 times
    if (stop) {
        inlined_in_vain(); // 0 times
        never_called();    // 0 times
    }
    if (round >= 20)
        twice_inlined(); // 10 times
}

FUNCTION static void finish(void)
{
    while (!stop)
        sink = 4; // 0 times
}

void guest_main(void)
{
    for (unsigned round = 0; round < 30 + stop; round++)
        step(round); // 30 times
    finish();
}
