// A scheduler that keeps making threads, runs each for a few steps and drops it. One kind begins in
// an assembly stub. The other begins in C, because the switch returns straight into it.
#include "small.h"

enum {
    STACK_WORDS = 256,
    STEPS = 3
};

// As threads.S saves it.
typedef struct {
    Word resume, sp, registers[14];
} Context;

void switch_context(Context *from, const Context *to);
void thread_stub(void);

static Context scheduler, thread;
static Word stack[STACK_WORDS] STACK_ALIGNED;

FUNCTION void leaf(void)
{
    spin(10);
}

FUNCTION void first_step(void)
{
    leaf();
    switch_context(&thread, &scheduler);
}

FUNCTION void second_step(void)
{
    volatile unsigned char other_frame_size[40];
    other_frame_size[0] = 1;
    leaf();
    switch_context(&thread, &scheduler);
    sink = other_frame_size[0];
}

FUNCTION void first_thread(void)
{
    while (!stop)
        first_step();
}

FUNCTION void second_thread(void)
{
    while (!stop)
        second_step();
}

FUNCTION void run(void (*start)(void))
{
    thread.resume = (Word)start;
    thread.sp = (Word)(stack + STACK_WORDS - 4);
    for (unsigned i = 0; i < sizeof thread.registers / sizeof(Word); i++)
        ((volatile Word *)thread.registers)[i] = 0;
    for (int i = 0; i < STEPS; i++)
        switch_context(&scheduler, &thread);
}

void guest_main(void)
{
    while (!stop) {
        run(thread_stub);
        run(second_thread);
    }
}
