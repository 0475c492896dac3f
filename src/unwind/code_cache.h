// The code pages seen so far, and the rule of each address that a walk has met. It is one block
// without pointers, so that qprof and the plugin can share it; neither ever waits for the other,
// and every index read from it is checked.
#pragma once

#include <stdatomic.h>

#include "unwind/stack_links.h"

// Untouched parts cost no memory.
#define CODE_CACHE_MAX_CONTENTS (1U << 18)
#define CODE_CACHE_CONTENT_SLOTS (2 * CODE_CACHE_MAX_CONTENTS)
#define CODE_CACHE_MAX_PAGES (1U << 20)
#define CODE_CACHE_PAGE_SLOTS (2 * CODE_CACHE_MAX_PAGES)
#define CODE_CACHE_MAX_RULES (1U << 16)
#define CODE_CACHE_RULE_SLOTS (1U << 19)
#define CODE_CACHE_FREED_PAGES 64

// A program's bytes get a page of their own at so many addresses, and one floating page for the
// rest. Without that, address randomization would make each process's frames, rules and stacks new.
#define CODE_CACHE_FIXED_ADDRESSES 4

// The tables, here and in the plugin, that cost the profile something when they are full.
typedef enum {
    LIMIT_CONTENTS,
    LIMIT_PAGES,
    LIMIT_RULES,
    LIMIT_BLOCKS,
    LIMIT_TRAPS,
    LIMIT_TASKS,
    LIMIT_PATHS,
    LIMIT_SHADOW_DEPTH,
    LIMIT_SHADOW_THREADS,
    LIMIT_SPANS,
    LIMIT_TRAP_SPANS,
    LIMIT_CONSOLE,
    LIMIT_COUNT,
} Limit;

typedef struct {
    CodePage page; // its `bytes` is an address in qprof, whichever process added it
    uint32_t content;
} CodeCachePage;

typedef struct {
    StackLinks links;
    uintptr_t contents_in_qprof;
    _Atomic uint32_t limits_reached; // a bit for each Limit
    _Atomic uint32_t content_count;
    _Atomic uint32_t page_count;
    _Atomic uint32_t freed_count;
    _Atomic uint32_t
        freed[CODE_CACHE_FREED_PAGES]; // the ids of pages that were made up from a file
    // Whoever adds a content or a page writes it first, and then stores its number in a slot.
    _Atomic uint32_t content_slots[CODE_CACHE_CONTENT_SLOTS];
    _Atomic uint32_t page_slots[CODE_CACHE_PAGE_SLOTS];
    _Atomic uint64_t rule_slots[CODE_CACHE_RULE_SLOTS]; // an address's key, then its rule's index
    _Atomic uint32_t fixed_addresses[CODE_CACHE_MAX_CONTENTS]; // how many each has had in programs
    Rule rules[CODE_CACHE_MAX_RULES];
    CodeCachePage pages[CODE_CACHE_MAX_PAGES];
    uint8_t contents[CODE_CACHE_MAX_CONTENTS][PAGE_BYTES];
} CodeCache;

// For qprof to call once, on memory that is all zeros.
void code_cache_init(CodeCache *code_cache);

// For qprof alone. NULL if there is no such page.
const CodePage *code_cache_page(const CodeCache *code_cache, uint32_t id);

// Whether the page has these bytes at this address. They lie within one page.
bool code_cache_page_holds(const CodeCache *code_cache, uint32_t id, uint64_t address,
                           const uint8_t *bytes, size_t size);

// The id of the page for this address, privilege and content, adding it if need be; 0 if the
// code cache is full. Any thread may call it, with bytes that do not change meanwhile.
uint32_t code_cache_add_page(CodeCache *code_cache, const CodePage *page);

// Any thread may call it. limit_warnings() then tells the user.
void code_cache_note_limit(CodeCache *code_cache, Limit limit);

// NULL if the frame has no rule yet.
const Rule *code_cache_rule(const CodeCache *code_cache, const Frame *frame, RuleRank rank);

// The id of the page that held this address before the guest freed it, or 0.
uint32_t code_cache_freed_page(const CodeCache *code_cache, uint64_t address);

// These are for one thread of qprof's. Write code cache->rules[index] first, and never change it.
void code_cache_set_rule(CodeCache *code_cache, const Frame *frame, RuleRank rank, uint32_t index);
void code_cache_add_freed_page(CodeCache *code_cache, uint32_t id);
void code_cache_forget_rules(CodeCache *code_cache);
