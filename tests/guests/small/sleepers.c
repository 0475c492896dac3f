// One thread sleeps for 30 ms and then 10 ms, again and again, and sums what its own clock says of
// that. Two more take two locks in opposite orders, and so never get on.
#include "small.h"

enum {
    THREADS = 3,
    STACK_WORDS = 256,
    ROUNDS = 12
};

#if defined(__x86_64__)
#define TICKS_PER_MS 2500000 // It is the host's counter, so this is a guess.
#define now() __builtin_ia32_rdtsc()
#elif defined(__aarch64__)
#define TICKS_PER_MS 62500
INLINE Word now(void)
{
    Word ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
#elif defined(__arm__)
#define TICKS_PER_MS 25000
#define now() DEVICE(0x40028018) // the counter of the MPS2's FPGA
#else
#define TICKS_PER_MS 10000
#define now() (*(volatile Word *)0x0200bff8)
#endif

// As threads.S saves it.
typedef struct {
    Word resume, sp, registers[14];
} Context;

typedef struct {
    Context context;
    Word slept_at, sleeps_for;
    volatile unsigned *awaited; // a lock, or NULL
} Thread;

void switch_context(Context *from, const Context *to);
void thread_stub(void);

static Context scheduler;
static Thread threads[THREADS], *current;
static Word stacks[THREADS][STACK_WORDS] STACK_ALIGNED;
static volatile unsigned locks[2];

// In thousands of ticks: the long sleeps, the short ones, and all from begin() to end().
volatile uint32_t account[3];

FUNCTION void schedule(void)
{
    switch_context(&current->context, &scheduler);
}

FUNCTION void sleep_for(unsigned ms, volatile uint32_t *sum)
{
    current->slept_at = now();
    current->sleeps_for = (Word)ms * TICKS_PER_MS;
    schedule();
    *sum += (now() - current->slept_at) / 1000;
}

FUNCTION void nap_long(void)
{
    sleep_for(30, &account[0]);
}

FUNCTION void nap_short(void)
{
    sleep_for(10, &account[1]);
}

FUNCTION void work(void)
{
    for (Word start = now(); now() - start < 5 * (Word)TICKS_PER_MS;)
        spin(200);
}

FUNCTION void lock(volatile unsigned *which)
{
    current->awaited = which;
    while (*which)
        schedule();
    current->awaited = 0;
    *which = 1;
}

FUNCTION void take_left_then_right(void)
{
    lock(&locks[0]);
    schedule();
    lock(&locks[1]);
}

FUNCTION void take_right_then_left(void)
{
    lock(&locks[1]);
    schedule();
    lock(&locks[0]);
}

FUNCTION void begin(void)
{
    sink = 1;
}

FUNCTION void end(void)
{
    sink = 2;
}

FUNCTION void napper(void)
{
    volatile uint32_t unused = 0;
    sleep_for(1, &unused);
    sleep_for(1, &unused);
    Word start = now();
    begin();
    for (unsigned round = 0; round < ROUNDS; round++) {
        nap_long();
        work();
        nap_short();
    }
    account[2] = (now() - start) / 1000;
    end();
    while (!stop)
        sleep_for(30, &unused);
}

// For threads.S.
FUNCTION void first_thread(void)
{
    if (current == &threads[0])
        take_left_then_right();
    else if (current == &threads[1])
        take_right_then_left();
    else
        napper();
}

void guest_main(void)
{
    // A reset leaves the variables as they were.
    locks[0] = locks[1] = 0;
    for (unsigned i = 0; i < THREADS; i++) {
        threads[i].awaited = 0;
        threads[i].context.resume = (Word)thread_stub;
        threads[i].context.sp = (Word)(stacks[i] + STACK_WORDS - 4);
    }
    while (!stop) {
        for (current = threads; current < threads + THREADS; current++) {
            if (now() - current->slept_at >= current->sleeps_for &&
                !(current->awaited && *current->awaited))
                switch_context(&scheduler, &current->context);
        }
        spin(200);
    }
}
