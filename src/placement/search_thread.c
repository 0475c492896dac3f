#include "placement/search_thread.h"

#include <glib.h>
#include <stdbool.h>

struct SearchThread {
    PageSearch search;
    void *context;
    GThread *thread;
    GMutex lock; // guards the rest
    GCond changed;
    GQueue pages; // the first stays while it is searched for
    bool ending;
};

static void *search_pages(void *data)
{
    SearchThread *worker = data;
    g_mutex_lock(&worker->lock);
    while (!worker->ending) {
        const CodePage *page = g_queue_peek_head(&worker->pages);
        if (!page) {
            g_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        g_mutex_unlock(&worker->lock);
        worker->search(worker->context, page);
        g_mutex_lock(&worker->lock);
        g_queue_pop_head(&worker->pages);
        g_cond_broadcast(&worker->changed);
    }
    g_mutex_unlock(&worker->lock);
    return NULL;
}

SearchThread *search_thread_new(PageSearch search, void *context)
{
    SearchThread *worker = g_new(SearchThread, 1);
    *worker = (SearchThread){.search = search, .context = context};
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->changed);
    worker->thread = g_thread_new("symbol-search", search_pages, worker);
    return worker;
}

void search_thread_free(SearchThread *worker)
{
    g_mutex_lock(&worker->lock);
    worker->ending = true;
    g_cond_broadcast(&worker->changed);
    g_mutex_unlock(&worker->lock);
    g_thread_join(worker->thread);
    g_queue_clear(&worker->pages);
    g_cond_clear(&worker->changed);
    g_mutex_clear(&worker->lock);
    g_free(worker);
}

void search_thread_add(SearchThread *worker, const CodePage *page)
{
    g_mutex_lock(&worker->lock);
    g_queue_push_tail(&worker->pages, (void *)page);
    g_cond_broadcast(&worker->changed);
    g_mutex_unlock(&worker->lock);
}

void search_thread_wait(SearchThread *worker)
{
    g_mutex_lock(&worker->lock);
    while (worker->pages.length > 0)
        g_cond_wait(&worker->changed, &worker->lock);
    g_mutex_unlock(&worker->lock);
}
