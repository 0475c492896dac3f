// RISC-V code in supervisor mode, or with USER in user mode, whose stack is at an address that only
// its page table gives a meaning. So is the code itself in user mode. The timer of timer.c
// interrupts it from machine mode, also while the supervisor handles a trap of its own.
#include "small.h"

enum {
    STACK_WORDS = 512,
    GIB = 1 << 30,
    RAM_BLOCK = 0x200000cf,
    FOR_USER = 0x10,
    TO_SUPERVISOR = 1 << 11,
    BREAKPOINT = 1 << 3,
};

void breakpoint_stub(void);

static Word table[512] __attribute__((aligned(4096)));
static Word stack[STACK_WORDS] STACK_ALIGNED;

FUNCTION void leaf(void)
{
    spin(3);
}

// As a second trap would.
FUNCTION void overwrite_trap_pc(void)
{
    __asm__ volatile("csrw sepc, %0" ::"r"(leaf) : "memory");
    spin(300);
}

FUNCTION void on_breakpoint(void)
{
    Word pc, status;
    leaf();
    __asm__ volatile("csrr %0, sepc; csrr %1, sstatus" : "=r"(pc), "=r"(status)::"memory");
    overwrite_trap_pc();
    __asm__ volatile("csrw sepc, %0; csrw sstatus, %1" ::"r"(pc), "r"(status) : "memory");
}

FUNCTION void middle(void)
{
    leaf();
#ifndef USER
    __asm__ volatile(".option push; .option norvc; ebreak; .option pop" ::: "memory");
#endif
    leaf();
}

FUNCTION void paged_main(void)
{
    while (!stop)
        middle();
}

void guest_main(void)
{
    // Entries for a GiB each. RAM is mapped to itself, and once more above.
    table[2] = table[3] = RAM_BLOCK;
    __asm__ volatile("csrw pmpaddr0, %0; csrw pmpcfg0, %1" ::"r"(-1L), "r"(15));
    __asm__ volatile("csrw satp, %0" ::"r"(8UL << 60 | (Word)table >> 12) : "memory");
#ifdef USER
    table[3] |= FOR_USER;
    __asm__ volatile("csrw mepc, %0" ::"r"((Word)paged_main + GIB));
#else
    __asm__ volatile("csrw stvec, %0; csrw medeleg, %1" ::"r"(breakpoint_stub), "r"(BREAKPOINT));
    __asm__ volatile("csrs mstatus, %0; csrw mepc, %1" ::"r"(TO_SUPERVISOR), "r"(paged_main));
#endif
    __asm__ volatile(
        "csrw mscratch, sp; mv sp, %0; li ra, 0; mret" ::"r"((Word)(stack + STACK_WORDS) + GIB)
        : "memory");
}
