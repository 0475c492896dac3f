#include "image/finder.h"

#include <glib.h>

struct Finder {
    FinderSearch search;
    void *context;
    GThreadPool *thread;
    GMutex lock; // for `waiting`
    GCond idle;
    unsigned waiting;
};

static void search_page(void *page, void *data)
{
    Finder *finder = data;
    finder->search(finder->context, page);
    g_mutex_lock(&finder->lock);
    if (--finder->waiting == 0)
        g_cond_broadcast(&finder->idle);
    g_mutex_unlock(&finder->lock);
}

Finder *finder_new(FinderSearch search, void *context)
{
    Finder *finder = g_new(Finder, 1);
    *finder = (Finder){.search = search, .context = context};
    g_mutex_init(&finder->lock);
    g_cond_init(&finder->idle);
    finder->thread = g_thread_pool_new(search_page, finder, 1, true, NULL);
    return finder;
}

void finder_free(Finder *finder)
{
    g_thread_pool_free(finder->thread, true, true);
    g_cond_clear(&finder->idle);
    g_mutex_clear(&finder->lock);
    g_free(finder);
}

void finder_add(Finder *finder, const CodePage *page)
{
    g_mutex_lock(&finder->lock);
    finder->waiting++;
    g_mutex_unlock(&finder->lock);
    g_thread_pool_push(finder->thread, (void *)page, NULL);
}

void finder_wait(Finder *finder)
{
    g_mutex_lock(&finder->lock);
    while (finder->waiting > 0)
        g_cond_wait(&finder->idle, &finder->lock);
    g_mutex_unlock(&finder->lock);
}
