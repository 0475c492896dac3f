// Two threads on the process stack, which PendSV switches as an RTOS does. Only the first uses the
// FPU, so their hardware frames differ in length.
#include "cortex_m.h"

enum {
    STACK_WORDS = 256,
    SOFTWARE_WORDS = 9,
    HARDWARE_WORDS = 8
};
#define THREAD_ON_PROCESS_STACK 0xfffffffd
#define XPSR_THUMB 0x01000000

static Word stack[STACK_WORDS] STACK_ALIGNED;
static Word *waiting;

FUNCTION void leaf(void)
{
    spin(500);
}

FUNCTION Word *choose_thread(Word *current)
{
    Word *next = waiting;
    waiting = current;
    spin(200);
    return next;
}

#ifdef __ARM_FP
#define IF_LONG_FRAME(instruction) "tst lr, 0x10; it eq; " instruction ";"
#else
#define IF_LONG_FRAME(instruction)
#endif

// The branches start translation blocks, so that each step is sampled.
// clang-format off
__attribute__((naked)) void on_pendsv(void)
{
    __asm__("mrs r0, psp;"
            IF_LONG_FRAME("vstmdbeq r0!, {s16-s31}")
            "stmdb r0!, {r4-r11, lr}; b 1f; 1:"
            "bl choose_thread;"
            "ldmia r0!, {r4-r11, lr}; b 1f; 1:"
            IF_LONG_FRAME("vldmiaeq r0!, {s16-s31}")
            "msr psp, r0; b 1f; 1:"
            "bx lr");
}
// clang-format on

FUNCTION void first_step(void)
{
    use_fpu();
    leaf();
    ICSR = ICSR_PEND_PENDSV;
    take_exceptions();
}

FUNCTION void second_step(void)
{
    volatile unsigned char other_frame_size[40];
    other_frame_size[0] = 1;
    leaf();
    ICSR = ICSR_PEND_PENDSV;
    take_exceptions();
    sink = other_frame_size[0];
}

FUNCTION void second_thread(void)
{
    while (!stop)
        second_step();
}

// Where a thread would go if it returned. It never calls one.
FUNCTION void thread_exit(void)
{
    for (;;)
        sink = 0;
}

void set_up(void)
{
    Word *hardware = stack + STACK_WORDS - HARDWARE_WORDS;
    hardware[5] = (Word)thread_exit;
    hardware[6] = (Word)second_thread & ~1U;
    hardware[7] = XPSR_THUMB;
    hardware[-1] = THREAD_ON_PROCESS_STACK;
    waiting = hardware - SOFTWARE_WORDS;
}

void guest_main(void)
{
    while (!stop)
        first_step();
}
