// Calls middle() through each helper of helpers.S in turn.
#include "small.h"

typedef void Helper(void (*function)(void), Word argument);
Helper call_on_stack, call_on_linked_stack, call_further_down, call_keeping_return;

static Word other_stack[256] STACK_ALIGNED;

FUNCTION unsigned leaf(unsigned x)
{
    spin(5);
    return x + sink;
}

// It needs callee-saved registers, so the one that a helper uses must be recovered from its frame.
FUNCTION void middle(void)
{
    unsigned a = leaf(1), b = leaf(a), c = leaf(b), d = leaf(c);
    sink = a * b + c * d;
}

FUNCTION void outer(void)
{
    call_on_stack(middle, (Word)(other_stack + 256));
    call_on_linked_stack(middle, (Word)(other_stack + 256));
    call_further_down(middle, 256);
    call_keeping_return(middle, 0);
}

void guest_main(void)
{
    while (!stop)
        outer();
}
