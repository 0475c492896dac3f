#include "host/biased_lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

void biased_lock_init(BiasedLock *lock)
{
    lock->fenced = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0;
}

void biased_lock_wait(BiasedLock *lock)
{
    for (atomic_store(&lock->inside, true); atomic_load(&lock->wanted);
         atomic_store(&lock->inside, true)) {
        atomic_store(&lock->inside, false);
        while (atomic_load(&lock->wanted))
            sched_yield();
    }
}

// After the barrier, either this thread sees the owner inside, or the owner will see the wish.
void biased_lock_take(BiasedLock *lock)
{
    while (atomic_exchange(&lock->wanted, true))
        sched_yield();
    if (!lock->fenced)
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
    while (atomic_load(&lock->inside))
        sched_yield();
}

void biased_lock_give_back(BiasedLock *lock)
{
    atomic_store(&lock->wanted, false);
}
