#include "kernel/spinlock.h"

void spinlock_lock(struct spinlock *lock)
{
    bool interrupts_were_enabled = cpu_disable_interrupts();
    uint16_t self = cpu_id();
    for (;;) {
        uint16_t holder = 0;
        if (__atomic_compare_exchange_n(&lock->holder, &holder, self, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED) ||
            holder == self)
            break;
        __asm__ volatile("pause");
    }
    if (lock->depth++ == 0)
        lock->interrupts_were_enabled = interrupts_were_enabled;
}
