/*
 * A fixed amount of work between two marks, linked in place of the `calls` workload.
 * tests/test_instructions.py knows how often each function is called.
 */
#include "machine.h"

#define ROUNDS 100
#define SPINS 20000
#define FILLER ".rept 5; nop; .endr"

void counted_run(void) __asm__("__wrap_calls_run");

AS_WRITTEN static void counted_begin(void)
{
    __asm__ volatile(FILLER);
}

AS_WRITTEN static void counted_end(void)
{
    __asm__ volatile(FILLER);
}

AS_WRITTEN static void counted_loop(void)
{
    spin(SPINS);
}

#ifndef COUNTED_ON_ALL_CPUS
/* The store faults in the middle of its block. */
AS_WRITTEN static void counted_fault(volatile char *page)
{
    __asm__ volatile(FILLER);
    *page = 1;
    __asm__ volatile(FILLER);
}
#endif

#if defined(__x86_64__) || defined(__i386__)
/* One is in the middle of a block, one begins a block, and one has no round to do. */
AS_WRITTEN static void counted_repeat(void)
{
    char buffer[3000];
    char *to = buffer;
    unsigned long left = 1000;

    __asm__ volatile("rep stosb; mov $2000, %%ecx; jmp 1f; 1: rep stosb; rep stosb"
                     : "+D"(to), "+c"(left)
                     :
                     : "memory");
}

AS_WRITTEN static void counted_aliased(void)
{
    __asm__ volatile(FILLER);
}

/* Low memory is mapped to itself too. */
INLINE void call_at_both_addresses(void (*function)(void))
{
    ((void (*)(void))((uintptr_t)function & 0x3fffffff))();
    function();
}

/* Its instructions cross pages, and with COUNTED_BLOCKS it overflows a small code buffer. */
AS_WRITTEN static void counted_long(void)
{
    __asm__ volatile(".rept 3000; mov $1, %%eax; .endr" : : : "eax");
#ifdef COUNTED_BLOCKS
    __asm__ volatile(".rept " COUNTED_BLOCKS "; jmp 1f; 1: mov $1b - counted_long, %%eax; .endr"
                     :
                     :
                     : "eax");
#endif
}
#endif

AS_WRITTEN void counted_run(void)
{
    counted_begin();
    for (unsigned round = 0; round < ROUNDS; round++) {
        counted_loop();
#ifndef COUNTED_ON_ALL_CPUS
        counted_fault(fault_arm());
        device_read();
#endif
#if defined(__x86_64__) || defined(__i386__)
        counted_repeat();
        call_at_both_addresses(counted_aliased);
        if (round % 50 == 0)
            counted_long();
#endif
    }
    counted_end();
    console_print("~\n");
    cpu_halt();
}
