// A thread that takes what has to be searched for, such as a page that no file explains, so that
// sampling never waits for a search.
#pragma once

#include <stdbool.h>

typedef struct SearchThread SearchThread;
typedef void (*ItemSearch)(void *context, const void *item);

SearchThread *search_thread_new(ItemSearch search, void *context);

// Drops the items that still wait.
void search_thread_free(SearchThread *worker);

// The item is borrowed.
void search_thread_add(SearchThread *worker, const void *item);

bool search_thread_is_busy(SearchThread *worker);

// Returns once every item has been searched for.
void search_thread_wait(SearchThread *worker);
