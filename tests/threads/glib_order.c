// Tells ThreadSanitizer of the order that GLib's locks and queues give. They are made of futexes
// inside a library that is not instrumented, so it would see none. The linker's --wrap sends
// qprof's calls here; a GLib primitive that is missing shows as a false race, and never hides a
// true one.
#include <glib.h>
#include <sanitizer/tsan_interface.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
#define WRAP(Result, name, ...)        \
    Result __real_##name(__VA_ARGS__); \
    Result __wrap_##name(__VA_ARGS__); \
    Result __wrap_##name(__VA_ARGS__)

WRAP(void, g_mutex_lock, GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock, GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

WRAP(void, g_cond_wait, GCond *condition, GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_cond_wait(condition, mutex);
    __tsan_acquire(mutex);
}

WRAP(gboolean, g_cond_wait_until, GCond *condition, GMutex *mutex, gint64 end_us)
{
    __tsan_release(mutex);
    gboolean signalled = __real_g_cond_wait_until(condition, mutex, end_us);
    __tsan_acquire(mutex);
    return signalled;
}

WRAP(gboolean, g_once_init_enter, volatile void *slot)
{
    gboolean first = __real_g_once_init_enter(slot);
    __tsan_acquire((void *)slot);
    return first;
}

WRAP(void, g_once_init_leave, volatile void *slot, gsize value)
{
    __tsan_release((void *)slot);
    __real_g_once_init_leave(slot, value);
}

// The last owner of a box, who clears it, comes after all the others.
static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear(void *box)
{
    __tsan_acquire(box);
    clear_box(box);
}

WRAP(void, g_atomic_rc_box_release_full, void *box, GDestroyNotify clear)
{
    clear_box = clear;
    __tsan_release(box);
    __real_g_atomic_rc_box_release_full(box, acquire_and_clear);
}

// A pool's job comes after its push, and before the pool's end.
typedef struct {
    GFunc run;
    void *context;
    char pushed;
    char done;
} PoolJob;

static void run_job(void *item, void *data)
{
    PoolJob *job = data;
    __tsan_acquire(&job->pushed);
    job->run(item, job->context);
    __tsan_release(&job->done);
}

WRAP(GThreadPool *, g_thread_pool_new, GFunc run, void *context, int threads, gboolean exclusive,
     GError **error)
{
    PoolJob *job = g_new(PoolJob, 1);
    *job = (PoolJob){run, context};
    return __real_g_thread_pool_new(run_job, job, threads, exclusive, error);
}

WRAP(gboolean, g_thread_pool_push, GThreadPool *pool, void *item, GError **error)
{
    __tsan_release(&((PoolJob *)pool->user_data)->pushed);
    return __real_g_thread_pool_push(pool, item, error);
}

WRAP(void, g_thread_pool_free, GThreadPool *pool, gboolean immediate, gboolean wait)
{
    PoolJob *job = pool->user_data;
    __real_g_thread_pool_free(pool, immediate, wait);
    __tsan_acquire(&job->done);
    if (wait)
        g_free(job);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
