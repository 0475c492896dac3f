#include "placement/search_thread.h"

#include <glib.h>
#include <stdbool.h>

struct SearchThread {
    FinderSearch search;
    void *context;
    GThread *thread;
    GMutex lock; // guards the rest
    GCond changed;
    GQueue pages; // the first stays while it is searched for
    bool ending;
};

static void *search_pages(void *data)
{
    SearchThread *finder = data;
    g_mutex_lock(&finder->lock);
    while (!finder->ending) {
        const CodePage *page = g_queue_peek_head(&finder->pages);
        if (!page) {
            g_cond_wait(&finder->changed, &finder->lock);
            continue;
        }
        g_mutex_unlock(&finder->lock);
        finder->search(finder->context, page);
        g_mutex_lock(&finder->lock);
        g_queue_pop_head(&finder->pages);
        g_cond_broadcast(&finder->changed);
    }
    g_mutex_unlock(&finder->lock);
    return NULL;
}

SearchThread *search_thread_new(FinderSearch search, void *context)
{
    SearchThread *finder = g_new(SearchThread, 1);
    *finder = (SearchThread){.search = search, .context = context};
    g_mutex_init(&finder->lock);
    g_cond_init(&finder->changed);
    finder->thread = g_thread_new("finder", search_pages, finder);
    return finder;
}

void search_thread_free(SearchThread *finder)
{
    g_mutex_lock(&finder->lock);
    finder->ending = true;
    g_cond_broadcast(&finder->changed);
    g_mutex_unlock(&finder->lock);
    g_thread_join(finder->thread);
    g_queue_clear(&finder->pages);
    g_cond_clear(&finder->changed);
    g_mutex_clear(&finder->lock);
    g_free(finder);
}

void search_thread_add(SearchThread *finder, const CodePage *page)
{
    g_mutex_lock(&finder->lock);
    g_queue_push_tail(&finder->pages, (void *)page);
    g_cond_broadcast(&finder->changed);
    g_mutex_unlock(&finder->lock);
}

void search_thread_wait(SearchThread *finder)
{
    g_mutex_lock(&finder->lock);
    while (finder->pages.length > 0)
        g_cond_wait(&finder->changed, &finder->lock);
    g_mutex_unlock(&finder->lock);
}
