#include "host/thread_times.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"

#define MAX_TRIES 3
#define PROMPT_NS (100 * NS_PER_US)

// What the C library stores in a mutex that has waiters.
#define MUTEX_CONTENDED 2

static int open_file(pid_t pid, pid_t thread, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, thread, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int thread_times_open(pid_t pid, pid_t thread)
{
    int fd = open_file(pid, thread, "schedstat");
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

int thread_syscall_open(pid_t pid, pid_t thread)
{
    return open_file(pid, thread, "syscall");
}

// The file says "running", or -1 for a thread that is stopped outside any call, or else gives the
// call's number and arguments.
static bool is_in_no_call(pid_t pid, pid_t thread)
{
    int fd = thread_syscall_open(pid, thread);
    char first = '0';
    if (fd < 0)
        return false;
    bool known = pread(fd, &first, 1, 0) == 1;
    close(fd);
    return known && (first == 'r' || first == '-');
}

bool thread_is_behind_lock(pid_t pid, int syscall_fd)
{
    char text[160] = "";
    char *rest = text;
    if (pread(syscall_fd, text, sizeof text - 1, 0) <= 0 || strtol(rest, &rest, 10) != SYS_futex)
        return false;
    uintptr_t address = strtoull(rest, &rest, 16);
    uint64_t operation = strtoull(rest, &rest, 16);
    if (operation != FUTEX_WAIT_PRIVATE || strtoull(rest, &rest, 16) != MUTEX_CONTENDED)
        return false;
    pthread_mutex_t mutex;
    struct iovec remote = {(void *)address, sizeof mutex}; // NOLINT(performance-no-int-to-ptr)
    if (process_vm_readv(pid, &(struct iovec){&mutex, sizeof mutex}, 1, &remote, 1, 0) < 0)
        return false;
    // Without a holder, the waiter that was woken first has yet to get a core.
    return mutex.__data.__owner == 0 || is_in_no_call(pid, mutex.__data.__owner);
}

int thread_stat_open(pid_t pid, pid_t thread)
{
    return open_file(pid, thread, "stat");
}

// The state follows the name, which is short, stands in brackets, and may hold any character.
bool thread_is_asleep(int stat_fd)
{
    char text[48] = "";
    const char *name_end = pread(stat_fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strncmp(name_end, ") S", 3) == 0;
}
