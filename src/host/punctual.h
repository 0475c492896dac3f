// For a thread that sleeps and wakes thousands of times a second, and must be on time.
#pragma once

#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Takes no privilege. From Linux 6.12 on, a thread that asks for short turns gets a core at once.
static inline void punctual_thread(void)
{
    // The kernel's struct sched_attr, which the C library does not declare.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t turn_ns, deadline_ns, period_ns;
    } attributes = {0};
    enum {
        RESET_ON_FORK = 1,
        SHORTEST_TURN_NS = 100000
    };
    prctl(PR_SET_TIMERSLACK, 1);
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != 0)
        return;
    attributes.flags = RESET_ON_FORK;
    attributes.turn_ns = SHORTEST_TURN_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
