#include "placement/debug_fetcher.h"

#include <signal.h>

#include "object/debuginfod.h"
#include "placement/search_thread.h"

struct DebugFetcher {
    SearchThread *thread;
    GMutex lock; // for `added`
    GHashTable *added;
    atomic_bool cancelled;
    atomic_uint successes;
};

static void fetch(void *context, const void *image)
{
    DebugFetcher *fetcher = context;
    if (!fetcher->cancelled && image_fetch_debug_file((Image *)image, &fetcher->cancelled))
        fetcher->successes++;
}

DebugFetcher *debug_fetcher_new(void)
{
    if (!debuginfod_is_wanted())
        return NULL;
    DebugFetcher *fetcher = g_new0(DebugFetcher, 1);
    g_mutex_init(&fetcher->lock);
    fetcher->added = g_hash_table_new(NULL, NULL);
    // Ctrl-C must reach the thread that samples, and a server that hangs up must raise no SIGPIPE.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    fetcher->thread = search_thread_new(fetch, fetcher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fetcher;
}

void debug_fetcher_free(DebugFetcher *fetcher)
{
    debug_fetcher_cancel(fetcher);
    search_thread_free(fetcher->thread);
    g_hash_table_unref(fetcher->added);
    g_mutex_clear(&fetcher->lock);
    g_free(fetcher);
}

void debug_fetcher_add(DebugFetcher *fetcher, Image *image)
{
    g_mutex_lock(&fetcher->lock);
    bool is_new = g_hash_table_add(fetcher->added, image);
    g_mutex_unlock(&fetcher->lock);
    if (is_new)
        search_thread_add(fetcher->thread, image);
}

uint32_t debug_fetcher_successes(const DebugFetcher *fetcher)
{
    return fetcher->successes;
}

bool debug_fetcher_is_busy(DebugFetcher *fetcher)
{
    return search_thread_is_busy(fetcher->thread);
}

void debug_fetcher_cancel(DebugFetcher *fetcher)
{
    fetcher->cancelled = true;
}

void debug_fetcher_wait(DebugFetcher *fetcher)
{
    search_thread_wait(fetcher->thread);
}
