// A fixed number of calls between two marks, by every way of entering and leaving a function. It
// needs threads.S, and tail calls switched on. tests/test_calls.py has the counts and the stacks.
#include "small.h"

enum {
    ROUNDS = 300,
    STACK_WORDS = 160
};

// As threads.S saves it.
typedef struct {
    Word resume, sp, registers[14];
} Context;

void switch_context(Context *from, const Context *to);
void thread_stub(void);

// What keeps a call from being a tail call.
#define STAY() __asm__ volatile("" ::: "memory")

FUNCTION void leaf(void)
{
    spin(200);
}

FUNCTION void recurse(unsigned depth)
{
    if (depth)
        recurse(depth - 1);
    STAY();
}

FUNCTION void tail_last(void)
{
    leaf();
    STAY();
}

FUNCTION void tail_maybe(unsigned round)
{
    if (round % 3 == 0)
        tail_last();
}

FUNCTION void tail_first(unsigned round)
{
    sink = 1;
    tail_maybe(round);
}

void odd(unsigned left);

FUNCTION void even(unsigned left)
{
    if (left)
        odd(left - 1);
}

FUNCTION void odd(unsigned left)
{
    sink = left;
    even(left - 1);
}

FUNCTION void pointed_to(void)
{
    sink = 2;
}

static void (*volatile pointer)(void);

FUNCTION void through_pointer(void)
{
    pointer();
    pointer();
}

static Context handler, abandoned;
static volatile unsigned thrown;

FUNCTION void throw_inner(void)
{
    thrown = 1;
    switch_context(&abandoned, &handler);
    STAY();
}

FUNCTION void throw_outer(void)
{
    throw_inner();
    STAY();
}

FUNCTION void after_catch(void)
{
    sink = 3;
}

// The switch serves as setjmp and longjmp.
FUNCTION void catcher(void)
{
    thrown = 0;
    switch_context(&handler, &handler);
    if (!thrown)
        throw_outer();
    after_catch();
    STAY();
}

static Context contexts[3];
static Word stacks[2][STACK_WORDS] STACK_ALIGNED;

// All three threads wait at the same place, so only their stacks tell them apart.
FUNCTION void yield(unsigned self)
{
    switch_context(&contexts[self], &contexts[self == 2 ? 0 : self + 1]);
    leaf();
    STAY();
}

FUNCTION void first_thread(void)
{
    while (!stop)
        yield(1);
}

FUNCTION void second_thread(void)
{
    while (!stop)
        yield(2);
}

FUNCTION void begin(void)
{
    sink = 4;
}

FUNCTION void end(void)
{
    sink = 5;
}

void guest_main(void)
{
    pointer = pointed_to;
    for (unsigned i = 1; i < 3; i++) {
        contexts[i].resume = (Word)(i == 1 ? thread_stub : second_thread);
        contexts[i].sp = (Word)(stacks[i - 1] + STACK_WORDS - 4);
    }
    begin();
    for (unsigned round = 0; round < ROUNDS; round++) {
        recurse(4);
        tail_first(round);
        even(20);
        through_pointer();
        catcher();
        yield(0);
    }
    end();
    while (!stop) {
    }
}
