#include "unwind/atlas.h"

#include <string.h>

#define MAX_PROBES 32
#define INDEX_BITS 24
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

const CodePage *atlas_page(const Atlas *atlas, uint32_t id)
{
    return id > 0 && id < ATLAS_MAX_PAGES && atlas->pages[id].id == id ? &atlas->pages[id] : NULL;
}

static uint32_t hash_page(const CodePage *page)
{
    uint64_t hash = page->address;
    for (size_t at = 0; at < PAGE_BYTES; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, page->bytes + at, sizeof word);
        hash = (hash ^ word ^ hash >> 32) * MIXER;
    }
    return hash >> 32;
}

static uint32_t append_page(Atlas *atlas, const CodePage *page)
{
    if (atomic_load(&atlas->page_count) >= ATLAS_MAX_PAGES - 1)
        return 0;
    uint32_t id = atomic_fetch_add(&atlas->page_count, 1) + 1;
    if (id >= ATLAS_MAX_PAGES)
        return 0;
    atlas->pages[id] = *page;
    atlas->pages[id].id = id;
    return id;
}

uint32_t atlas_add_page(Atlas *atlas, const CodePage *page)
{
    uint32_t hash = hash_page(page);
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        _Atomic uint32_t *slot = &atlas->page_slots[(hash + probe) % ATLAS_PAGE_SLOTS];
        uint32_t id = atomic_load(slot);
        if (id == 0) {
            // Should two threads race for the slot, the loser's page is merely kept twice.
            id = append_page(atlas, page);
            atomic_store(slot, id);
            return id;
        }
        const CodePage *known = atlas_page(atlas, id);
        if (known && known->address == page->address && known->user == page->user &&
            memcmp(known->bytes, page->bytes, PAGE_BYTES) == 0)
            return id;
    }
    return append_page(atlas, page);
}

uint32_t atlas_freed_page(const Atlas *atlas, uint64_t address)
{
    for (unsigned i = 0; i < ATLAS_FREED_PAGES && i < atomic_load(&atlas->freed_count); i++) {
        const CodePage *page = atlas_page(atlas, atomic_load(&atlas->freed[i]));
        if (page && page->address == PAGE_START(address))
            return page->id;
    }
    return 0;
}

// The oldest gives way, and is made again when a walk needs it.
void atlas_add_freed_page(Atlas *atlas, uint32_t id)
{
    atomic_store(&atlas->freed[atomic_fetch_add(&atlas->freed_count, 1) % ATLAS_FREED_PAGES], id);
}

static uint64_t rule_key(const Frame *frame, RuleRank rank)
{
    return (uint64_t)frame->page << 18 | (uint64_t)rank << 17 | (uint64_t)frame->isa << 13 |
           (uint64_t)((frame->flags & FRAME_RETURN) != 0) << 12 | PAGE_OFFSET(frame->address);
}

static uint32_t rule_slot(uint64_t key, unsigned probe)
{
    return ((key * MIXER >> 40) + probe) % ATLAS_RULE_SLOTS;
}

const Rule *atlas_rule(const Atlas *atlas, const Frame *frame, RuleRank rank)
{
    uint64_t key = rule_key(frame, rank);
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        uint64_t entry = atomic_load(&atlas->rule_slots[rule_slot(key, probe)]);
        if (entry == 0)
            break;
        if (entry >> INDEX_BITS == key)
            return &atlas->rules[entry % ATLAS_MAX_RULES];
    }
    return NULL;
}

void atlas_set_rule(Atlas *atlas, const Frame *frame, RuleRank rank, uint32_t index)
{
    uint64_t key = rule_key(frame, rank);
    unsigned probe = 0;
    while (probe < MAX_PROBES && atomic_load(&atlas->rule_slots[rule_slot(key, probe)]) != 0)
        probe++;
    // In a crowded table the newcomer takes another's place.
    atomic_store(&atlas->rule_slots[rule_slot(key, probe % MAX_PROBES)], key << INDEX_BITS | index);
}

void atlas_forget_rules(Atlas *atlas)
{
    for (uint32_t slot = 0; slot < ATLAS_RULE_SLOTS; slot++)
        atomic_store_explicit(&atlas->rule_slots[slot], 0, memory_order_relaxed);
}
