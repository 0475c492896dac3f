#include "core_watch.h"

#include <glib.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/self.h"

#define READ_EVERY_NS NS_PER_MS
// A vCPU that has its core answers a tick sooner than this.
#define LATE_NS (100 * NS_PER_US)

void core_watch_init(CoreWatch *watch)
{
    watch->thread = self_thread_id();
    watch->timer_fd = watch->own_fd = watch->syscall_fd = -1;
}

bool core_watch_open(CoreWatch *watch)
{
    if (watch->timer_fd < 0)
        watch->timer_fd = thread_times_open(getpid(), watch->thread);
    if (watch->own_fd < 0)
        watch->own_fd = thread_times_open(getpid(), watch->thread);
    if (watch->syscall_fd < 0)
        watch->syscall_fd = thread_syscall_open(getpid(), watch->thread);
    return watch->timer_fd >= 0;
}

void core_watch_close(CoreWatch *watch)
{
    if (watch->timer_fd >= 0)
        close(watch->timer_fd);
    if (watch->own_fd >= 0)
        close(watch->own_fd);
    if (watch->syscall_fd >= 0)
        close(watch->syscall_fd);
    watch->timer_fd = watch->own_fd = watch->syscall_fd = -1;
}

ThreadTimes core_watch_tick(CoreWatch *watch, const Tick *tick)
{
    bool changed = tick->state != watch->state;
    watch->state = tick->state;
    int64_t raised_ns = atomic_load(&watch->raised_ns);
    if (tick->state == TICK_RUNNING && !raised_ns)
        atomic_store(&watch->raised_ns, tick->time_ns);
    // A vCPU that has not answered an earlier tick may be behind a lock. That is looked at as
    // often as a late answer can come, and the news is sent at once.
    bool was_behind = watch->behind_lock;
    if (tick->state != TICK_RUNNING || !raised_ns) {
        watch->behind_lock = false;
    } else if (tick->time_ns - MAX(raised_ns, watch->looked_ns) > LATE_NS) {
        watch->looked_ns = tick->time_ns;
        watch->behind_lock = thread_is_behind_lock(getpid(), watch->syscall_fd);
    }
    changed |= watch->behind_lock != was_behind;
    if (tick->state == TICK_NEVER_RAN ||
        (!changed && tick->time_ns - watch->read_ns < READ_EVERY_NS))
        return (ThreadTimes){0};
    watch->read_ns = tick->time_ns;
    ThreadTimes times = thread_times_read(watch->timer_fd);
    times.behind_lock = watch->behind_lock;
    return times;
}

ThreadTimes core_watch_capture(CoreWatch *watch, int64_t now_ns)
{
    int64_t raised_ns = atomic_exchange(&watch->raised_ns, 0);
    return raised_ns && now_ns - raised_ns > LATE_NS ? thread_times_read(watch->own_fd)
                                                     : (ThreadTimes){0};
}
