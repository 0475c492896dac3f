// Takes exceptions in each way that a Cortex-M has: alone, nested, tail-chained, and with a stack
// pointer that makes the CPU pad its frame.
#include "cortex_m.h"

enum {
    LOW = 1 << 0,
    HIGH = 1 << 1,
    FIRST = 1 << 2,
    SECOND = 1 << 3
};

void set_up(void)
{
    IRQ_PRIORITIES = 0x80804080;
    IRQ_ENABLE = LOW | HIGH | FIRST | SECOND;
}

FUNCTION void leaf(void)
{
    spin(1000);
}

void on_svc(void)
{
    leaf();
}

FUNCTION void pend_high(void)
{
    use_fpu();
    IRQ_PEND = HIGH;
    take_exceptions();
}

void on_irq0(void)
{
    pend_high();
    leaf();
}

void on_irq1(void)
{
    leaf();
}

// It cannot preempt itself, so the next runs when this one returns, on the same hardware frame.
void on_irq2(void)
{
    IRQ_PEND = SECOND;
    leaf();
}

// EXC_RETURN stays in lr here.
void on_irq3(void)
{
    spin(1000);
}

FUNCTION void call_supervisor(void)
{
    __asm__ volatile("svc 0" ::: "memory");
}

__attribute__((naked)) FUNCTION void call_misaligned(void)
{
    __asm__("push {lr}; svc 0; pop {pc}");
}

FUNCTION void nest(void)
{
    IRQ_PEND = LOW;
    take_exceptions();
}

FUNCTION void chain(void)
{
    IRQ_PEND = FIRST;
    take_exceptions();
}

FUNCTION void outer(void)
{
    use_fpu();
    call_supervisor();
    call_misaligned();
    nest();
    chain();
}

void guest_main(void)
{
    while (!stop)
        outer();
}
