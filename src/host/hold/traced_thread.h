// One thread of another process: whether it can run, and stopping it for a moment with ptrace.
// A thread is traced only from traced_thread_interrupt() to traced_thread_release(). If the caller
// dies in between, the kernel lets the thread go, with any signal that it was about to take.
#pragma once

#include "host/thread_times.h"

typedef struct {
    pid_t process;
    pid_t id;
    int schedstat; // descriptors of the files of those names in /proc, or -1
    int syscall;
    int signal; // which the thread has stopped to take, or 0
} TracedThread;

TracedThread traced_thread_open(pid_t process, pid_t id);
void traced_thread_close(TracedThread *thread);

// All zero if the kernel does not tell.
ThreadTimes traced_thread_times(const TracedThread *thread);

// True only if it is blocked in the kernel, and on no core.
bool traced_thread_sleeps(const TracedThread *thread);

// From now on the thread runs none of its own code. It stops at once if it is on a core, and else
// when it next gets one; the caller then gets SIGCHLD. Returns 0 or an errno.
int traced_thread_interrupt(TracedThread *thread);

typedef enum {
    THREAD_NOT_YET_STOPPED,
    THREAD_STOPPED, // and must be released
    THREAD_ENDED,
} ThreadStop;

// For a thread that was interrupted. It does not wait.
ThreadStop traced_thread_poll(TracedThread *thread);

// False if the thread is being killed. Go on polling it then, or its process cannot end.
bool traced_thread_release(TracedThread *thread);
