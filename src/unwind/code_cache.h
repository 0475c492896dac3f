// The code pages seen so far, and the rule of each address that a walk has met. It is one block
// without pointers, so that qprof and the plugin can share it; neither ever waits for the other,
// and every index read from it is checked.
#pragma once

#include <stdatomic.h>

#include "unwind/stack_links.h"

// Untouched parts cost no memory.
#define ATLAS_MAX_CONTENTS (1U << 18)
#define ATLAS_CONTENT_SLOTS (2 * ATLAS_MAX_CONTENTS)
#define ATLAS_MAX_PAGES (1U << 20)
#define ATLAS_PAGE_SLOTS (2 * ATLAS_MAX_PAGES)
#define ATLAS_MAX_RULES (1U << 16)
#define ATLAS_RULE_SLOTS (1U << 19)
#define ATLAS_FREED_PAGES 64

// A program's bytes get a page of their own at so many addresses, and one floating page for the
// rest. Without that, address randomization would make each process's frames, rules and stacks new.
#define ATLAS_FIXED_ADDRESSES 4

// The tables, here and in the plugin, that cost the profile something when they are full.
typedef enum {
    LIMIT_CONTENTS,
    LIMIT_PAGES,
    LIMIT_RULES,
    LIMIT_BLOCKS,
    LIMIT_TRAPS,
    LIMIT_COUNT,
} Limit;

typedef struct {
    CodePage page; // its `bytes` is an address in qprof, whichever process added it
    uint32_t content;
} AtlasPage;

typedef struct {
    StackLinks links;
    uintptr_t contents_in_qprof;
    _Atomic uint32_t limits_reached; // a bit for each Limit
    _Atomic uint32_t content_count;
    _Atomic uint32_t page_count;
    _Atomic uint32_t freed_count;
    _Atomic uint32_t freed[ATLAS_FREED_PAGES]; // the ids of pages that were made up from a file
    // Whoever adds a content or a page writes it first, and then stores its number in a slot.
    _Atomic uint32_t content_slots[ATLAS_CONTENT_SLOTS];
    _Atomic uint32_t page_slots[ATLAS_PAGE_SLOTS];
    _Atomic uint64_t rule_slots[ATLAS_RULE_SLOTS];        // an address's key, then its rule's index
    _Atomic uint32_t fixed_addresses[ATLAS_MAX_CONTENTS]; // how many each has had in programs
    Rule rules[ATLAS_MAX_RULES];
    AtlasPage pages[ATLAS_MAX_PAGES];
    uint8_t contents[ATLAS_MAX_CONTENTS][PAGE_BYTES];
} Atlas;

// For qprof to call once, on memory that is all zeros.
void atlas_init(Atlas *atlas);

// For qprof alone. NULL if there is no such page.
const CodePage *atlas_page(const Atlas *atlas, uint32_t id);

// Whether the page has these bytes at this address. They lie within one page.
bool atlas_page_holds(const Atlas *atlas, uint32_t id, uint64_t address, const uint8_t *bytes,
                      size_t size);

// The id of the page for this address, privilege and content, adding it if need be; 0 if the
// atlas is full. Any thread may call it, with bytes that do not change meanwhile.
uint32_t atlas_add_page(Atlas *atlas, const CodePage *page);

// Any thread may call it. limit_warnings() then tells the user.
void atlas_note_limit(Atlas *atlas, Limit limit);

// NULL if the frame has no rule yet.
const Rule *atlas_rule(const Atlas *atlas, const Frame *frame, RuleRank rank);

// The id of the page that held this address before the guest freed it, or 0.
uint32_t atlas_freed_page(const Atlas *atlas, uint64_t address);

// These are for one thread of qprof's. Write atlas->rules[index] first, and never change it.
void atlas_set_rule(Atlas *atlas, const Frame *frame, RuleRank rank, uint32_t index);
void atlas_add_freed_page(Atlas *atlas, uint32_t id);
void atlas_forget_rules(Atlas *atlas);
