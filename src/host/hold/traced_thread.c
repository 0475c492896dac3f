#include "host/hold/traced_thread.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

TracedThread traced_thread_open(pid_t process, pid_t id)
{
    return (TracedThread){process, id, thread_times_open(process, id),
                          thread_syscall_open(process, id)};
}

void traced_thread_close(TracedThread *thread)
{
    if (thread->schedstat >= 0)
        close(thread->schedstat);
    if (thread->syscall >= 0)
        close(thread->syscall);
}

ThreadTimes traced_thread_times(const TracedThread *thread)
{
    return thread_times_read(thread->schedstat);
}

bool traced_thread_sleeps(const TracedThread *thread)
{
    // The kernel gives a system call's number only once the thread is off its core. Otherwise it
    // says "running".
    char first;
    return pread(thread->syscall, &first, 1, 0) == 1 && first != 'r';
}

int traced_thread_interrupt(TracedThread *thread)
{
    // The id of a thread that has ended may since have gone to another program.
    if (tgkill(thread->process, thread->id, 0) != 0 && errno == ESRCH)
        return ESRCH;
    if (ptrace(PTRACE_SEIZE, thread->id, NULL, NULL) != 0)
        return errno;
    // This fails only for a thread that is ending, which traced_thread_poll() will tell.
    ptrace(PTRACE_INTERRUPT, thread->id, NULL, NULL);
    return 0;
}

ThreadStop traced_thread_poll(TracedThread *thread)
{
    // Without WNOWAIT the kernel would forget the signal, should this process die before it has
    // handed that back.
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)thread->id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL))
        return THREAD_ENDED;
    if (info.si_pid == 0)
        return THREAD_NOT_YET_STOPPED;
    if (info.si_code != CLD_TRAPPED) {
        waitpid(thread->id, NULL, WNOHANG | __WALL);
        return THREAD_ENDED;
    }
    thread->signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    return THREAD_STOPPED;
}

bool traced_thread_release(TracedThread *thread)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return ptrace(PTRACE_DETACH, thread->id, NULL, GINT_TO_POINTER(thread->signal)) == 0;
}
