#include "host/thread_times.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define MAX_TRIES 3
#define PROMPT_NS (100 * NS_PER_US)

int thread_times_open(pid_t pid, pid_t thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", pid, thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    // A kernel that keeps no such statistics shows zeros.
    if (fd < 0 || thread_times_read(fd).turns > 0)
        return fd;
    close(fd);
    return -1;
}

ThreadTimes thread_times_read(int fd)
{
    char text[80] = "";
    ThreadTimes times = {0};
    // If the reader itself loses its core meanwhile, the time is no longer the reading's.
    for (int tries = 0; tries < MAX_TRIES && clock_now_ns() - times.time_ns > PROMPT_NS; tries++) {
        times.time_ns = clock_now_ns();
        ssize_t size = fd < 0 ? 0 : pread(fd, text, sizeof text - 1, 0);
        if (size <= 0)
            return (ThreadTimes){0};
        text[size] = '\0';
    }
    char *rest = text;
    times.ran_ns = strtoll(rest, &rest, 10);
    times.waited_ns = strtoll(rest, &rest, 10);
    times.turns = strtoll(rest, &rest, 10);
    return times;
}
