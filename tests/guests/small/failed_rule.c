// Calls middle() through failed_rule.S, on another stack.
#include "small.h"

void hide(void (*function)(void), Word *slot);

static Word other_stack[256] STACK_ALIGNED;

FUNCTION void leaf(void)
{
    spin(20);
}

FUNCTION void middle(void)
{
    leaf();
}

FUNCTION void outer(void)
{
    hide(middle, other_stack + 252);
}

void guest_main(void)
{
    while (!stop)
        outer();
}
