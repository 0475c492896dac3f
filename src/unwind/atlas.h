// The code pages seen so far, and the rule of each address that a walk has met. It is one block
// without pointers, so that qprof and the plugin can share it; neither ever waits for the other,
// and every index read from it is checked.
#pragma once

#include <stdatomic.h>

#include "unwind/stack_links.h"

// Untouched parts cost no memory.
#define ATLAS_MAX_PAGES (1U << 16)
#define ATLAS_PAGE_SLOTS (2 * ATLAS_MAX_PAGES)
#define ATLAS_MAX_RULES (1U << 16)
#define ATLAS_RULE_SLOTS (1U << 18)
#define ATLAS_FREED_PAGES 64

typedef struct {
    StackLinks links;
    _Atomic uint32_t page_count;
    _Atomic uint32_t freed_count;
    _Atomic uint32_t freed[ATLAS_FREED_PAGES]; // the ids of pages that were made up from a file
    _Atomic uint32_t page_slots[ATLAS_PAGE_SLOTS];
    _Atomic uint64_t rule_slots[ATLAS_RULE_SLOTS]; // an address's key, then its rule's index
    Rule rules[ATLAS_MAX_RULES];
    CodePage pages[ATLAS_MAX_PAGES];
} Atlas;

// NULL if there is no such page.
const CodePage *atlas_page(const Atlas *atlas, uint32_t id);

// The id of the page with this address, privilege and content, adding it if need be; 0 if the
// atlas is full. Any thread may call it.
uint32_t atlas_add_page(Atlas *atlas, const CodePage *page);

// NULL if the frame has no rule yet.
const Rule *atlas_rule(const Atlas *atlas, const Frame *frame, RuleRank rank);

// The id of the page that held this address before the guest freed it, or 0.
uint32_t atlas_freed_page(const Atlas *atlas, uint64_t address);

// These are for one thread of qprof's. Write atlas->rules[index] first, and never change it.
void atlas_set_rule(Atlas *atlas, const Frame *frame, RuleRank rank, uint32_t index);
void atlas_add_freed_page(Atlas *atlas, uint32_t id);
void atlas_forget_rules(Atlas *atlas);
