#include "unwind/page_cache.h"

#include <stdlib.h>

// Only the bytes near the pc are compared: data on the same page may change all the time.
#define COMPARED_BYTES 32

static bool still_there(const CodeCache *code_cache, uint32_t id, Memory *memory, uint64_t address)
{
    uint64_t start = address - address % COMPARED_BYTES;
    uint8_t now[COMPARED_BYTES];
    return memory->read(memory, start, now, sizeof now) &&
           code_cache_page_holds(code_cache, id, start, now, sizeof now);
}

static uint32_t capture(PageCache *cache, const CpuState *state, Memory *memory, const Frame *frame)
{
    uint64_t address = frame_code_address(frame);
    bool user = frame->flags & FRAME_USER;
    CodePage page = {.first_pc = PAGE_OFFSET(address),
                     .isa = frame->isa,
                     .user = user,
                     .paged = mmu_translates(&state->mmu, address) || !state->mmu_known,
                     .address = PAGE_START(address),
                     .space = user ? state->space : 0,
                     .bytes = cache->scratch};
    if (!memory->read(memory, page.address, cache->scratch, PAGE_BYTES))
        return 0;
    return code_cache_add_page(cache->code_cache, &page);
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
        int64_t trust_ns = user ? cache->user_trust_ns : cache->kernel_trust_ns;
        // The samples of several vCPUs may come out of order.
        if (!memory || llabs(now_ns - entry->checked_ns) < trust_ns)
            return entry->id;
        if (still_there(cache->code_cache, entry->id, memory, address)) {
            entry->checked_ns = now_ns;
            return entry->id;
        }
    }
    uint32_t id = memory ? capture(cache, state, memory, frame) : 0;
    if (id)
        *entry = (typeof(*entry)){start, space, now_ns, id};
    return id;
}
