/* A lock that its holder may take again. Interrupts are off while it is held. */
#pragma once

#include "kernel/cpu.h"

/* All zeroes is unlocked. */
struct spinlock {
    uint16_t holder;
    unsigned depth;
    bool interrupts_were_enabled;
};

void spinlock_lock(struct spinlock *lock);

__attribute__((always_inline)) static inline void spinlock_unlock(struct spinlock *lock)
{
    if (--lock->depth > 0)
        return;
    bool enable_interrupts = lock->interrupts_were_enabled;
    __atomic_store_n(&lock->holder, 0, __ATOMIC_RELEASE);
    if (enable_interrupts)
        cpu_enable_interrupts();
}
