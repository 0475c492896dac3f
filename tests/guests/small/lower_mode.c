// A C function enters a less privileged mode by a return from a trap that never happened. That
// mode's own trap registers look as they would long after one.
#include "small.h"

FUNCTION void leaf(void)
{
    spin(200);
}

FUNCTION void leave_stale_trap(void)
{
#ifdef __riscv
    __asm__ volatile("auipc t0, 0; csrw sepc, t0; li t0, 0x100; csrs sstatus, t0" ::: "t0");
#else
    __asm__ volatile("adr x9, .; msr elr_el1, x9; mov x9, 0x3c5; msr spsr_el1, x9" ::: "x9");
#endif
    leaf();
}

FUNCTION void kernel_main(void)
{
    for (;;) {
        leave_stale_trap();
        leaf();
    }
}

FUNCTION void configure(void)
{
#ifdef __riscv
    __asm__ volatile("csrw pmpaddr0, %0; csrw pmpcfg0, %1" ::"r"(-1L), "r"(15));
    __asm__ volatile("csrs mstatus, %0; csrw mepc, %1" ::"r"(1 << 11), "r"(kernel_main));
#else
    __asm__ volatile("msr hcr_el2, %0" ::"r"(1L << 31));
    __asm__ volatile("msr spsr_el2, %0; msr elr_el2, %1" ::"r"(0x3c5L), "r"(kernel_main));
#endif
}

void guest_main(void)
{
    configure();
#ifdef __riscv
    __asm__ volatile("mret");
#else
    __asm__ volatile("mov x9, sp; msr sp_el1, x9; eret" ::: "x9");
#endif
}
