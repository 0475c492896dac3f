// Three threads that share all their code but a marker deep down, and work 1:2:3. Their stacks are
// small and adjoin, as an RTOS has them.
#include "small.h"

enum {
    THREADS = 3,
    STACK_WORDS = 128
};

// As threads.S saves it.
typedef struct {
    Word resume, sp, registers[14];
} Context;

void switch_context(Context *from, const Context *to);

static Context scheduler, threads[THREADS];
static Word stacks[THREADS][STACK_WORDS] STACK_ALIGNED;
static unsigned current;

FUNCTION void leaf(void)
{
    spin(2000);
}

#define MARKER(name, rounds)               \
    FUNCTION void name(void)               \
    {                                      \
        for (int i = 0; i < (rounds); i++) \
            leaf();                        \
    }

MARKER(mark_one, 1)
MARKER(mark_two, 2)
MARKER(mark_three, 3)

FUNCTION void work(unsigned number)
{
    if (number == 0)
        mark_one();
    else if (number == 1)
        mark_two();
    else
        mark_three();
}

// For threads.S, which this guest shares with threads.c.
FUNCTION void first_thread(void)
{
    unsigned number = current;
    while (!stop) {
        work(number);
        switch_context(&threads[number], &scheduler);
    }
}

void thread_stub(void);

void guest_main(void)
{
    for (unsigned i = 0; i < THREADS; i++) {
        threads[i].resume = (Word)thread_stub;
        threads[i].sp = (Word)(stacks[i] + STACK_WORDS - 4);
    }
    while (!stop) {
        for (current = 0; current < THREADS; current++)
            switch_context(&scheduler, &threads[current]);
    }
}
