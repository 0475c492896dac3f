#include "unwind/code_cache.h"

#include <string.h>

#define MAX_PROBES 32
#define INDEX_BITS 24
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

void atlas_init(Atlas *atlas)
{
    atlas->contents_in_qprof = (uintptr_t)atlas->contents;
}

void atlas_note_limit(Atlas *atlas, Limit limit)
{
    atomic_fetch_or(&atlas->limits_reached, 1U << limit);
}

static const AtlasPage *entry_of(const Atlas *atlas, uint32_t id)
{
    return id > 0 && id < ATLAS_MAX_PAGES && atlas->pages[id].page.id == id ? &atlas->pages[id]
                                                                            : NULL;
}

static const uint8_t *content_of(const Atlas *atlas, uint32_t content)
{
    return atlas->contents[content % ATLAS_MAX_CONTENTS];
}

const CodePage *atlas_page(const Atlas *atlas, uint32_t id)
{
    const AtlasPage *entry = entry_of(atlas, id);
    return entry && entry->page.bytes == content_of(atlas, entry->content) ? &entry->page : NULL;
}

bool atlas_page_holds(const Atlas *atlas, uint32_t id, uint64_t address, const uint8_t *bytes,
                      size_t size)
{
    const AtlasPage *entry = entry_of(atlas, id);
    return entry && (entry->page.floating || entry->page.address == PAGE_START(address)) &&
           memcmp(content_of(atlas, entry->content) + PAGE_OFFSET(address), bytes, size) == 0;
}

// The next number from 1 upward, or 0 once they have run out.
static uint32_t take_number(Atlas *atlas, _Atomic uint32_t *count, uint32_t end, Limit limit)
{
    uint32_t number = atomic_load(count) < end ? atomic_fetch_add(count, 1) + 1 : end;
    if (number < end)
        return number;
    atlas_note_limit(atlas, limit);
    return 0;
}

static uint32_t hash_bytes(const uint8_t *bytes)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < PAGE_BYTES; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        hash = (hash ^ word ^ hash >> 32) * MIXER;
    }
    return hash >> 32;
}

// Here and for pages, what finds no free slot, or loses a race for one, is merely kept twice.
static uint32_t add_content(Atlas *atlas, const uint8_t *bytes)
{
    uint32_t hash = hash_bytes(bytes);
    _Atomic uint32_t *slot = NULL;
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        slot = &atlas->content_slots[(hash + probe) % ATLAS_CONTENT_SLOTS];
        uint32_t known = atomic_load(slot) % ATLAS_MAX_CONTENTS;
        if (known == 0)
            break;
        if (memcmp(content_of(atlas, known), bytes, PAGE_BYTES) == 0)
            return known;
    }
    uint32_t content =
        take_number(atlas, &atlas->content_count, ATLAS_MAX_CONTENTS, LIMIT_CONTENTS);
    if (content) {
        memcpy(atlas->contents[content], bytes, PAGE_BYTES);
        atomic_store(slot, content);
    }
    return content;
}

// The id of the page that equals `wanted`; or 0, with the slot to put it in.
static uint32_t find_page(Atlas *atlas, const AtlasPage *wanted, _Atomic uint32_t **slot)
{
    const CodePage *page = &wanted->page;
    uint64_t address = page->floating ? 0 : page->address;
    uint32_t hash = (wanted->content * MIXER + address / PAGE_BYTES) * MIXER >> 32;
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        *slot = &atlas->page_slots[(hash + probe) % ATLAS_PAGE_SLOTS];
        uint32_t id = atomic_load(*slot);
        const AtlasPage *known = entry_of(atlas, id);
        if (!known)
            break;
        if (known->content == wanted->content && known->page.user == page->user &&
            known->page.floating == page->floating &&
            (page->floating || known->page.address == address))
            return id;
    }
    return 0;
}

uint32_t atlas_add_page(Atlas *atlas, const CodePage *page)
{
    AtlasPage wanted = {*page, add_content(atlas, page->bytes)};
    if (!wanted.content)
        return 0;
    _Atomic uint32_t *slot;
    uint32_t id = find_page(atlas, &wanted, &slot);
    if (!id && page->space) {
        _Atomic uint32_t *addresses = &atlas->fixed_addresses[wanted.content];
        wanted.page.floating = atomic_load(addresses) >= ATLAS_FIXED_ADDRESSES;
        if (wanted.page.floating)
            id = find_page(atlas, &wanted, &slot);
        else
            atomic_fetch_add(addresses, 1);
    }
    if (id)
        return id;
    id = wanted.page.id = take_number(atlas, &atlas->page_count, ATLAS_MAX_PAGES, LIMIT_PAGES);
    if (id) {
        wanted.page.bytes =
            (const uint8_t *)(atlas->contents_in_qprof + (uintptr_t)wanted.content * PAGE_BYTES);
        atlas->pages[id] = wanted;
        atomic_store(slot, id);
    }
    return id;
}

uint32_t atlas_freed_page(const Atlas *atlas, uint64_t address)
{
    for (unsigned i = 0; i < ATLAS_FREED_PAGES && i < atomic_load(&atlas->freed_count); i++) {
        const AtlasPage *entry = entry_of(atlas, atomic_load(&atlas->freed[i]));
        if (entry && entry->page.address == PAGE_START(address))
            return entry->page.id;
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
