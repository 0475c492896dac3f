// Three threads with names and numbers, which the guest keeps under the symbols of FreeRTOS, or
// with -DLIKE_XV6 under those of xv6. It spends some time outside any of them.
#include "small.h"

enum {
    THREADS = 3,
    STACK_WORDS = 128
};

// As threads.S saves it.
typedef struct {
    Word resume, sp, registers[14];
} Context;

#ifdef LIKE_XV6
#define NAME name
#define ID pid
#else
#define NAME pcTaskName
#define ID uxTCBNumber
#endif

struct task {
    Context context;
    char NAME[16];
    int ID;
};

#ifdef LIKE_XV6
struct {
    Word before;
    struct task *volatile proc;
} cpus[2];
char initproc, forkret, swtch;
#define CURRENT cpus[0].proc
#else
struct task *volatile pxCurrentTCB;
int xSchedulerRunning = 1;
#define CURRENT pxCurrentTCB
#endif

void switch_context(Context *from, const Context *to);
void thread_stub(void);

static Context scheduler;
static struct task tasks[THREADS] = {
    {.NAME = "sensor", .ID = 11}, {.NAME = "net rx", .ID = 12}, {.NAME = "sensor", .ID = 13}};
static Word stacks[THREADS][STACK_WORDS] STACK_ALIGNED;

#define MARKER(name, rounds) \
    FUNCTION void name(void) \
    {                        \
        spin(rounds);        \
    }

MARKER(mark_11, 2000)
MARKER(mark_12, 2001)
MARKER(mark_13, 2002)
MARKER(mark_none, 2003)

// For threads.S.
FUNCTION void first_thread(void)
{
    struct task *self = CURRENT;
    while (!stop) {
        if (self->ID == 11)
            mark_11();
        else if (self->ID == 12)
            mark_12();
        else
            mark_13();
        switch_context(&self->context, &scheduler);
    }
}

void guest_main(void)
{
    for (unsigned i = 0; i < THREADS; i++) {
        tasks[i].context.resume = (Word)thread_stub;
        tasks[i].context.sp = (Word)(stacks[i] + STACK_WORDS - 4);
    }
    while (!stop) {
        for (unsigned i = 0; i < THREADS; i++) {
            CURRENT = &tasks[i];
            switch_context(&scheduler, &tasks[i].context);
        }
        CURRENT = 0;
        mark_none();
    }
}
