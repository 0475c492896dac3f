#include "unwind/page_cache.h"

#include <string.h>

// Only the bytes near the pc are compared: data on the same page may change all the time.
#define COMPARED_BYTES 32

static bool still_there(const CodePage *page, Memory *memory, uint64_t address)
{
    uint64_t start = address - address % COMPARED_BYTES;
    uint8_t now[COMPARED_BYTES];
    return memory->read(memory, start, now, sizeof now) &&
           memcmp(now, page->bytes + PAGE_OFFSET(start), sizeof now) == 0;
}

static uint32_t capture(PageCache *cache, const CpuState *state, Memory *memory, const Frame *frame)
{
    CodePage *page = &cache->scratch;
    uint64_t address = frame_code_address(frame);
    page->first_pc = PAGE_OFFSET(address);
    page->isa = frame->isa;
    page->user = frame->flags & FRAME_USER;
    page->paged = mmu_translates(&state->mmu, address) || !state->mmu_known;
    page->address = PAGE_START(address);
    page->space = page->user ? state->space : 0;
    if (!memory->read(memory, page->address, page->bytes, PAGE_BYTES))
        return 0;
    return atlas_add_page(cache->atlas, page);
}

uint32_t page_cache_find(PageCache *cache, const CpuState *state, Memory *memory,
                         const Frame *frame, int64_t now_ns)
{
    bool user = frame->flags & FRAME_USER;
    uint64_t address = frame_code_address(frame);
    uint64_t start = PAGE_START(address);
    uint64_t space = user ? state->space << 2 | 2 : mmu_translates(&state->mmu, address);
    uint64_t hash = (start / PAGE_BYTES + space * 31) * UINT64_C(0x9e3779b97f4a7c15);
    typeof(&cache->entries[0]) entry = &cache->entries[(hash >> 40) % PAGE_CACHE_ENTRIES];

    if (entry->id && entry->address == start && entry->space == space) {
        if (!memory ||
            now_ns - entry->checked_ns < (user ? cache->user_trust_ns : cache->kernel_trust_ns))
            return entry->id;
        const CodePage *page = atlas_page(cache->atlas, entry->id);
        if (page && still_there(page, memory, address)) {
            entry->checked_ns = now_ns;
            return entry->id;
        }
    }
    uint32_t id = memory ? capture(cache, state, memory, frame) : 0;
    if (id)
        *entry = (typeof(*entry)){start, space, now_ns, id};
    return id;
}
