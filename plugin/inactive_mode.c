#include "inactive_mode.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

// By then a busy host has let each vCPU run a block.
#define DOUBT_NS (50 * NS_PER_MS)

static _Atomic bool allowed;
// Held so that no block is left bare behind a new watcher's back.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool watched;
static _Atomic bool has_bare_code;
static _Atomic int64_t doubt_until_ns;

void inactive_mode_allow(void)
{
    if (!atomic_load(&allowed))
        atomic_store(&allowed, true);
}

bool inactive_mode_set_watched(bool now_watched)
{
    pthread_mutex_lock(&lock);
    watched = now_watched;
    pthread_mutex_unlock(&lock);
    return atomic_load(now_watched ? &has_bare_code : &allowed);
}

bool inactive_mode_leaves_bare(void)
{
    pthread_mutex_lock(&lock);
    bool bare = !watched && atomic_load(&allowed);
    if (bare)
        atomic_store(&has_bare_code, true);
    pthread_mutex_unlock(&lock);
    return bare;
}

bool inactive_mode_has_bare_code(void)
{
    return atomic_load(&has_bare_code);
}

void inactive_mode_flushed(void)
{
    if (atomic_load(&has_bare_code))
        atomic_store(&doubt_until_ns, clock_now_ns() + DOUBT_NS);
    atomic_store(&has_bare_code, false);
}

bool inactive_mode_just_ended(int64_t now_ns)
{
    return now_ns < atomic_load(&doubt_until_ns);
}
