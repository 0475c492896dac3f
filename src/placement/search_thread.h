// A thread that takes the pages which no file explains, so that sampling never waits for a search.
#pragma once

#include "base/sample.h"

typedef struct Finder Finder;
typedef void (*FinderSearch)(void *context, const CodePage *page);

Finder *finder_new(FinderSearch search, void *context);

// Drops the pages that still wait.
void finder_free(Finder *finder);

// The page is borrowed.
void finder_add(Finder *finder, const CodePage *page);

// Returns once every page has been searched for.
void finder_wait(Finder *finder);
