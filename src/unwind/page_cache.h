// One thread's memory of which code page lies at which address. Pure.
#pragma once

#include "unwind/code_cache.h"

#define PAGE_CACHE_ENTRIES 4096

typedef struct {
    CodeCache *code_cache;
    // How long a page is trusted before its bytes at the pc are compared again.
    int64_t kernel_trust_ns;
    int64_t user_trust_ns;
    struct {
        uint64_t address;
        uint64_t space;
        int64_t checked_ns;
        uint32_t id;
    } entries[PAGE_CACHE_ENTRIES];
    uint8_t scratch[PAGE_BYTES];
} PageCache;

// The page that holds the frame's code, read from `memory` if it is new or has changed.
// 0 if it cannot be read. With a NULL `memory`, only what is remembered.
uint32_t page_cache_find(PageCache *cache, const CpuState *state, Memory *memory,
                         const Frame *frame, int64_t now_ns);
