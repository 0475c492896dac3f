// Which of an ImageSet's files a page belongs to, where several claim it. Not thread-safe.
#pragma once

#include "placement/ambiguous_match.h"
#include "placement/placer.h"

typedef struct {
    Image *image;
    Placer *placer;
    char *absolute_path;
    bool has_offset;
    uint64_t offset;
    bool optional;
    bool found;       // in the tree; it is listed once it owns a page, and never warned about
    bool follows[2];  // by CodePage.user: whether its placer is given those pages
    uint32_t listing; // its index among the members, or UNLISTED
} ImageEntry;

void member_free(void *data);

typedef struct {
    const CodePage *page;
    const PageHit *claim; // the one that won, or NULL
    ImageEntry *member;   // whose claim it is
    GArray *twins;        // of Twin: the others that fit as well; or NULL. Replaced, never changed
} PageOwner;

void page_owner_free(void *data);

// Chooses anew among these ImageEntries. Returns whether the owner or its twins changed.
bool page_owner_choose(PageOwner *owner, const GPtrArray *candidates);

// Whether a twin gives this running address another name.
bool page_owner_is_disputed(const PageOwner *owner, uint64_t address);

// Appends a warning if a twin gives any of the page another name.
void page_owner_add_warning(const PageOwner *owner, GPtrArray *warnings);
