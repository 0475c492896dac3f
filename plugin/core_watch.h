// When to ask the host how long a vCPU has waited for a core. qprof needs to know soon after each
// wait has ended, and asking at every tick would cost too much.
#pragma once

#include <stdatomic.h>

#include "channel/channel.h"

typedef struct {
    _Atomic pid_t thread; // another, once the vCPU is unplugged and added again
    // The kernel serialises reads of one descriptor, and the vCPU must not wait for the timer.
    int timer_fd;
    int own_fd;
    int syscall_fd;
    int64_t read_ns;
    int64_t looked_ns; // for a lock
    bool behind_lock;
    TickState state;           // at the latest tick
    _Atomic int64_t raised_ns; // the oldest tick that waits for a capture, or 0
} CoreWatch;

// In the vCPU's thread, once.
void core_watch_init(CoreWatch *watch);

// These are for the plugin's thread, which holds the vCPU's claim for the first two.
bool core_watch_open(CoreWatch *watch);
void core_watch_close(CoreWatch *watch);
ThreadTimes core_watch_tick(CoreWatch *watch, const Tick *tick);

// In the vCPU's thread, as it makes a capture.
ThreadTimes core_watch_capture(CoreWatch *watch, int64_t now_ns);
