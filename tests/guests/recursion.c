#include "guest.h"

enum {
    DEPTH = 25,
};

AS_WRITTEN static void recursion_bottom(void)
{
    spin(1000000);
}

AS_WRITTEN static void recursion_step(unsigned remaining)
{
    if (remaining > 1)
        recursion_step(remaining - 1);
    else
        recursion_bottom();
    keep();
}

AS_WRITTEN void recursion_run(void)
{
    for (;;)
        recursion_step(DEPTH);
}
