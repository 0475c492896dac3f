// A function without a frame takes a trap through swapped_stack.S, and then runs on for long.
#include "small.h"

void trap_stub(void);

void set_up(void)
{
    __asm__ volatile("csrw mscratch, zero; csrw mtvec, %0" ::"r"(trap_stub));
}

FUNCTION void on_trap(void)
{
    spin(300);
}

FUNCTION void leaf(void)
{
#ifdef __riscv // The linter reads this as the host would.
    __asm__ volatile("ecall" ::
                         : "t0", "t1", "t2", "t3", "t4", "t5", "t6", "a0", "a1", "a2", "a3", "a4",
                           "a5", "a6", "a7", "memory");
#endif
    spin(1000);
}

void guest_main(void)
{
    while (!stop)
        leaf();
}
