// The system registers of a Cortex-M that the guests use.
#pragma once

#include "small.h"

#define SYSTICK_CONTROL DEVICE(0xe000e010)
#define SYSTICK_RELOAD DEVICE(0xe000e014)
#define SYSTICK_VALUE DEVICE(0xe000e018)
#define IRQ_ENABLE DEVICE(0xe000e100)
#define IRQ_PEND DEVICE(0xe000e200)
#define IRQ_PRIORITIES \
    DEVICE(0xe000e400) // A byte for each of the first four. Lower is more urgent.
#define ICSR DEVICE(0xe000ed04)

enum {
    ICSR_CLEAR_SYSTICK = 1 << 25,
    ICSR_PEND_PENDSV = 1 << 28
};

// A pending exception that may preempt is taken here, before the function goes on.
INLINE void take_exceptions(void)
{
    __asm__ volatile("dsb; isb; nop" ::: "memory");
}

// From now on, an exception pushes the long frame.
INLINE void use_fpu(void)
{
#ifdef __ARM_FP
    __asm__ volatile("vmov s0, r0" ::: "s0");
#endif
}
