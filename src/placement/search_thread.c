#include "placement/search_thread.h"

#include <glib.h>

struct SearchThread {
    ItemSearch search;
    void *context;
    GThread *thread;
    GMutex lock; // guards the rest
    GCond changed;
    GQueue items; // the first stays while it is searched for
    bool ending;
};

static void *search_items(void *data)
{
    SearchThread *worker = data;
    g_mutex_lock(&worker->lock);
    while (!worker->ending) {
        const void *item = g_queue_peek_head(&worker->items);
        if (!item) {
            g_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        g_mutex_unlock(&worker->lock);
        worker->search(worker->context, item);
        g_mutex_lock(&worker->lock);
        g_queue_pop_head(&worker->items);
        g_cond_broadcast(&worker->changed);
    }
    g_mutex_unlock(&worker->lock);
    return NULL;
}

SearchThread *search_thread_new(ItemSearch search, void *context)
{
    SearchThread *worker = g_new(SearchThread, 1);
    *worker = (SearchThread){.search = search, .context = context};
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->changed);
    worker->thread = g_thread_new("symbol-search", search_items, worker);
    return worker;
}

void search_thread_free(SearchThread *worker)
{
    g_mutex_lock(&worker->lock);
    worker->ending = true;
    g_cond_broadcast(&worker->changed);
    g_mutex_unlock(&worker->lock);
    g_thread_join(worker->thread);
    g_queue_clear(&worker->items);
    g_cond_clear(&worker->changed);
    g_mutex_clear(&worker->lock);
    g_free(worker);
}

void search_thread_add(SearchThread *worker, const void *item)
{
    g_mutex_lock(&worker->lock);
    g_queue_push_tail(&worker->items, (void *)item);
    g_cond_broadcast(&worker->changed);
    g_mutex_unlock(&worker->lock);
}

bool search_thread_is_busy(SearchThread *worker)
{
    g_mutex_lock(&worker->lock);
    bool busy = worker->items.length > 0;
    g_mutex_unlock(&worker->lock);
    return busy;
}

void search_thread_wait(SearchThread *worker)
{
    g_mutex_lock(&worker->lock);
    while (worker->items.length > 0)
        g_cond_wait(&worker->changed, &worker->lock);
    g_mutex_unlock(&worker->lock);
}
