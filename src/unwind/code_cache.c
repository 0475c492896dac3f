#include "unwind/code_cache.h"

#include <string.h>

#define MAX_PROBES 32
#define INDEX_BITS 24
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

void code_cache_init(CodeCache *code_cache)
{
    code_cache->contents_in_qprof = (uintptr_t)code_cache->contents;
}

void code_cache_note_limit(CodeCache *code_cache, Limit limit)
{
    atomic_fetch_or(&code_cache->limits_reached, 1U << limit);
}

static const CodeCachePage *entry_of(const CodeCache *code_cache, uint32_t id)
{
    return id > 0 && id < CODE_CACHE_MAX_PAGES && code_cache->pages[id].page.id == id
               ? &code_cache->pages[id]
               : NULL;
}

static const uint8_t *content_of(const CodeCache *code_cache, uint32_t content)
{
    return code_cache->contents[content % CODE_CACHE_MAX_CONTENTS];
}

const CodePage *code_cache_page(const CodeCache *code_cache, uint32_t id)
{
    const CodeCachePage *entry = entry_of(code_cache, id);
    return entry && entry->page.bytes == content_of(code_cache, entry->content) ? &entry->page
                                                                                : NULL;
}

bool code_cache_page_holds(const CodeCache *code_cache, uint32_t id, uint64_t address,
                           const uint8_t *bytes, size_t size)
{
    const CodeCachePage *entry = entry_of(code_cache, id);
    return entry && (entry->page.floating || entry->page.address == PAGE_START(address)) &&
           memcmp(content_of(code_cache, entry->content) + PAGE_OFFSET(address), bytes, size) == 0;
}

// The next number from 1 upward, or 0 once they have run out.
static uint32_t take_number(CodeCache *code_cache, _Atomic uint32_t *count, uint32_t end,
                            Limit limit)
{
    uint32_t number = atomic_load(count) < end ? atomic_fetch_add(count, 1) + 1 : end;
    if (number < end)
        return number;
    code_cache_note_limit(code_cache, limit);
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
static uint32_t add_content(CodeCache *code_cache, const uint8_t *bytes)
{
    uint32_t hash = hash_bytes(bytes);
    _Atomic uint32_t *slot = NULL;
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        slot = &code_cache->content_slots[(hash + probe) % CODE_CACHE_CONTENT_SLOTS];
        uint32_t known = atomic_load(slot) % CODE_CACHE_MAX_CONTENTS;
        if (known == 0)
            break;
        if (memcmp(content_of(code_cache, known), bytes, PAGE_BYTES) == 0)
            return known;
    }
    uint32_t content = take_number(code_cache, &code_cache->content_count, CODE_CACHE_MAX_CONTENTS,
                                   LIMIT_CONTENTS);
    if (content) {
        memcpy(code_cache->contents[content], bytes, PAGE_BYTES);
        atomic_store(slot, content);
    }
    return content;
}

// The id of the page that equals `wanted`; or 0, with the slot to put it in.
static uint32_t find_page(CodeCache *code_cache, const CodeCachePage *wanted,
                          _Atomic uint32_t **slot)
{
    const CodePage *page = &wanted->page;
    uint64_t address = page->floating ? 0 : page->address;
    uint32_t hash = (wanted->content * MIXER + address / PAGE_BYTES) * MIXER >> 32;
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        *slot = &code_cache->page_slots[(hash + probe) % CODE_CACHE_PAGE_SLOTS];
        uint32_t id = atomic_load(*slot);
        const CodeCachePage *known = entry_of(code_cache, id);
        if (!known)
            break;
        if (known->content == wanted->content && known->page.user == page->user &&
            known->page.floating == page->floating &&
            (page->floating || known->page.address == address))
            return id;
    }
    return 0;
}

uint32_t code_cache_add_page(CodeCache *code_cache, const CodePage *page)
{
    CodeCachePage wanted = {*page, add_content(code_cache, page->bytes)};
    if (!wanted.content)
        return 0;
    _Atomic uint32_t *slot;
    uint32_t id = find_page(code_cache, &wanted, &slot);
    if (!id && page->space) {
        _Atomic uint32_t *addresses = &code_cache->fixed_addresses[wanted.content];
        wanted.page.floating = atomic_load(addresses) >= CODE_CACHE_FIXED_ADDRESSES;
        if (wanted.page.floating)
            id = find_page(code_cache, &wanted, &slot);
        else
            atomic_fetch_add(addresses, 1);
    }
    if (id)
        return id;
    id = wanted.page.id =
        take_number(code_cache, &code_cache->page_count, CODE_CACHE_MAX_PAGES, LIMIT_PAGES);
    if (id) {
        wanted.page.bytes = (const uint8_t *)(code_cache->contents_in_qprof +
                                              (uintptr_t)wanted.content * PAGE_BYTES);
        code_cache->pages[id] = wanted;
        atomic_store(slot, id);
    }
    return id;
}

uint32_t code_cache_freed_page(const CodeCache *code_cache, uint64_t address)
{
    for (unsigned i = 0; i < CODE_CACHE_FREED_PAGES && i < atomic_load(&code_cache->freed_count);
         i++) {
        const CodeCachePage *entry = entry_of(code_cache, atomic_load(&code_cache->freed[i]));
        if (entry && entry->page.address == PAGE_START(address))
            return entry->page.id;
    }
    return 0;
}

// The oldest gives way, and is made again when a walk needs it.
void code_cache_add_freed_page(CodeCache *code_cache, uint32_t id)
{
    atomic_store(
        &code_cache->freed[atomic_fetch_add(&code_cache->freed_count, 1) % CODE_CACHE_FREED_PAGES],
        id);
}

static uint64_t rule_key(const Frame *frame, RuleRank rank)
{
    return (uint64_t)frame->page << 18 | (uint64_t)rank << 17 | (uint64_t)frame->isa << 13 |
           (uint64_t)((frame->flags & FRAME_RETURN) != 0) << 12 | PAGE_OFFSET(frame->address);
}

static uint32_t rule_slot(uint64_t key, unsigned probe)
{
    return ((key * MIXER >> 40) + probe) % CODE_CACHE_RULE_SLOTS;
}

const Rule *code_cache_rule(const CodeCache *code_cache, const Frame *frame, RuleRank rank)
{
    uint64_t key = rule_key(frame, rank);
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        uint64_t entry = atomic_load(&code_cache->rule_slots[rule_slot(key, probe)]);
        if (entry == 0)
            break;
        if (entry >> INDEX_BITS == key)
            return &code_cache->rules[entry % CODE_CACHE_MAX_RULES];
    }
    return NULL;
}

void code_cache_set_rule(CodeCache *code_cache, const Frame *frame, RuleRank rank, uint32_t index)
{
    uint64_t key = rule_key(frame, rank);
    unsigned probe = 0;
    while (probe < MAX_PROBES && atomic_load(&code_cache->rule_slots[rule_slot(key, probe)]) != 0)
        probe++;
    // In a crowded table the newcomer takes another's place.
    atomic_store(&code_cache->rule_slots[rule_slot(key, probe % MAX_PROBES)],
                 key << INDEX_BITS | index);
}

void code_cache_forget_rules(CodeCache *code_cache)
{
    for (uint32_t slot = 0; slot < CODE_CACHE_RULE_SLOTS; slot++)
        atomic_store_explicit(&code_cache->rule_slots[slot], 0, memory_order_relaxed);
}
