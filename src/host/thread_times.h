// What the host's scheduler has given a thread, from its schedstat file in /proc.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int64_t time_ns;   // of the reading; 0 for none
    int64_t ran_ns;    // on a core; brought up to date at the host's timer ticks and switches
    int64_t waited_ns; // for a core; a wait is added only once it has ended
    int64_t turns;     // how often it has been given a core
    bool behind_lock;  // see thread_is_behind_lock(); false if that was not looked at
} ThreadTimes;

// A descriptor for thread_times_read(), or -1 if the host does not tell.
int thread_times_open(pid_t pid, pid_t thread);

// Of time 0 if they cannot be read.
ThreadTimes thread_times_read(int fd);

// A descriptor of the file that shows the system call in which a thread sleeps, or -1.
int thread_syscall_open(pid_t pid, pid_t thread);

// Whether that thread sleeps on a mutex whose holder waits for nothing but a core, if anything.
bool thread_is_behind_lock(pid_t pid, int syscall_fd);

// A descriptor for thread_is_asleep(), which needs no right to trace the thread; or -1.
int thread_stat_open(pid_t pid, pid_t thread);
bool thread_is_asleep(int stat_fd);
