// A thread that takes the pages which no file explains, so that sampling never waits for a search.
#pragma once

#include "base/sample.h"

typedef struct SearchThread SearchThread;
typedef void (*PageSearch)(void *context, const CodePage *page);

SearchThread *search_thread_new(PageSearch search, void *context);

// Drops the pages that still wait.
void search_thread_free(SearchThread *worker);

// The page is borrowed.
void search_thread_add(SearchThread *worker, const CodePage *page);

// Returns once every page has been searched for.
void search_thread_wait(SearchThread *worker);
