// Adds a timer interrupt to another guest, which it may hit in any prologue or epilogue. The timer
// starts anew after each, so that the guest gets on however slow the host is.
#include "small.h"

#if __ARM_ARCH_PROFILE == 'M'
#include "cortex_m.h"

#define HANDLER

INLINE void start_timer(void)
{
    SYSTICK_RELOAD = 4000;
    SYSTICK_VALUE = 0;
    SYSTICK_CONTROL = 7;
    ICSR = ICSR_CLEAR_SYSTICK;
}

void set_up(void)
{
    start_timer();
}

#elif defined(__arm__)
#define HANDLER
#define GIC_DISTRIBUTOR 0x08000000
#define GIC_CPU 0x08010000

enum {
    VIRTUAL_TIMER_IRQ = 27
};

INLINE void start_timer(void)
{
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 0" ::"r"(12000)); // CNTV_TVAL
    __asm__ volatile("mcr p15, 0, %0, c14, c3, 1" ::"r"(1));     // CNTV_CTL
}

// For the set_up() of aarch32_traps.S. The interrupt follows the timer's level, so it needs no
// acknowledgement.
void set_up_timer(void)
{
    DEVICE(GIC_DISTRIBUTOR) = 1;
    DEVICE(GIC_DISTRIBUTOR + 0x100) = 1 << VIRTUAL_TIMER_IRQ;
    DEVICE(GIC_CPU + 4) = 0xff;
    DEVICE(GIC_CPU) = 1;
    start_timer();
}

#else
#ifdef OWN_STACK // The guest has a stub that calls the handler.
#define HANDLER
#define VECTOR tick_stub
void tick_stub(void);
#else
#define HANDLER __attribute__((interrupt("machine"), aligned(4)))
#define VECTOR on_tick
#endif
#define MTIME (*(volatile uint64_t *)0x0200bff8)
#define MTIMECMP (*(volatile uint64_t *)0x02004000)

HANDLER void on_tick(void);

INLINE void start_timer(void)
{
    MTIMECMP = MTIME + 2000;
}

void set_up(void)
{
    start_timer();
    __asm__ volatile("csrw mtvec, %0; csrs mie, %1" ::"r"(VECTOR), "r"(1 << 7));
#ifndef OWN_STACK // That stack is not ready yet, and a lower mode is interrupted regardless.
    __asm__ volatile("csrsi mstatus, 8");
#endif
}
#endif

FUNCTION void tick_leaf(void)
{
    spin(30000);
}

HANDLER void on_tick(void)
{
    tick_leaf();
    start_timer();
}
