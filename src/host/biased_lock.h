// A lock that costs its owner no atomic operation, and any other thread a system call. It is for
// work that one thread does millions of times a second, and that others look at now and then.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    _Atomic bool inside; // the owner is
    _Atomic bool wanted; // by another thread
    bool fenced; // the host cannot order the owner's accesses from outside, so the owner must
} BiasedLock;

void biased_lock_init(BiasedLock *lock);

void biased_lock_wait(BiasedLock *lock);

static inline void biased_lock_enter(BiasedLock *lock)
{
    atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (lock->fenced || atomic_load_explicit(&lock->wanted, memory_order_acquire))
        biased_lock_wait(lock);
}

static inline void biased_lock_leave(BiasedLock *lock)
{
    atomic_store_explicit(&lock->inside, false, memory_order_release);
}

// For any thread that is not inside.
void biased_lock_take(BiasedLock *lock);
void biased_lock_give_back(BiasedLock *lock);
