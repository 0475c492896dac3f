// A guest that crashes two calls below guest_main. FAULT chooses how, and HANDLER what meets the
// fault: see crash.h. The start-up code and the vectors are in each CPU's assembly file.
#include "crash.h"

#define NOINLINE __attribute__((noinline))

volatile int sink;
void (*volatile nowhere)(void) = (void (*)(void))BAD_ADDRESS;

void survive_a_fault(void);
void raise_interrupt(void);

NOINLINE void panic(void)
{
    for (;;)
        sink++;
}

NOINLINE void crash(void)
{
#if FAULT == FAULT_ILLEGAL
    __asm__ volatile(ILLEGAL);
#elif FAULT == FAULT_STORE
    *(volatile int *)BAD_ADDRESS = 1;
#elif FAULT == FAULT_CALL
    nowhere();
    sink++;
#elif FAULT == FAULT_SURVIVED
    survive_a_fault();
    panic();
#elif FAULT == FAULT_THEN_INTERRUPT
    survive_a_fault();
    raise_interrupt();
    panic();
#elif FAULT == FAULT_SMASH
    ((void *volatile *)__builtin_frame_address(0))[1] = (char *)panic + 1;
    for (;;)
        sink++;
#endif
}

NOINLINE void work(void)
{
    crash();
    sink++;
}

void guest_main(void)
{
    work();
    sink++;
}
