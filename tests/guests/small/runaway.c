// Goes beyond one of the limits of -e calls, which a flag chooses. It needs threads.S.
#include "small.h"

typedef struct {
    Word resume, sp, registers[14];
} Context;

void switch_context(Context *from, const Context *to);

FUNCTION void descend(unsigned depth)
{
    if (depth > 1)
        descend(depth - 1);
    sink = depth;
}

enum {
    THREAD_COUNT = 9000,
    STACK_WORDS = 128
};

Context first, other;
Word stacks[THREAD_COUNT][STACK_WORDS] STACK_ALIGNED;

FUNCTION void first_thread(void)
{
    descend(1);
    switch_context(&other, &first);
    sink = 0;
}

FUNCTION void end(void)
{
    sink = 1;
}

void guest_main(void)
{
#if defined(THREADS)
    for (unsigned i = 0; i < THREAD_COUNT; i++) {
        other.resume = (Word)first_thread;
        other.sp = (Word)(stacks[i] + STACK_WORDS - 4);
        switch_context(&first, &other);
    }
#elif defined(DEPTH)
    descend(DEPTH);
#elif defined(CALLS)
    for (unsigned i = 0; i < CALLS; i++)
        descend(1);
#endif
    end();
    while (!stop) {
    }
}
