// A thread that asks debuginfod for the debug files of images, so that sampling never waits for it.
#pragma once

#include "object/image.h"

typedef struct DebugFetcher DebugFetcher;

// NULL if no server is configured.
DebugFetcher *debug_fetcher_new(void);

// Abandons the requests that are left.
void debug_fetcher_free(DebugFetcher *fetcher);

// Never waits. The image is borrowed; adding it again does nothing.
void debug_fetcher_add(DebugFetcher *fetcher, Image *image);

// How many images have gained names.
uint32_t debug_fetcher_successes(const DebugFetcher *fetcher);

bool debug_fetcher_is_busy(DebugFetcher *fetcher);

// Ends the running request within a second or so, and makes no more.
void debug_fetcher_cancel(DebugFetcher *fetcher);

// Returns once every request has ended.
void debug_fetcher_wait(DebugFetcher *fetcher);
