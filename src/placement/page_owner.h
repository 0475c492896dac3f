// Which of an ImageSet's files a page belongs to, where several match it. Not thread-safe.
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
    uint32_t listing; // its index among the listed entries, or UNLISTED
} ImageEntry;

void image_entry_free(void *data);

typedef struct {
    const CodePage *page;
    const PageHit *hit;   // the one that won, or NULL
    ImageEntry *entry;    // whose hit it is
    GArray *alternatives; // AmbiguousMatches, or NULL. Replaced, never changed
} PageOwner;

void page_owner_free(void *data);

// Chooses anew among these ImageEntries. Returns whether the owner or its alternatives changed.
bool page_owner_choose(PageOwner *owner, const GPtrArray *entries);

// Whether an ambiguous match gives this running address another name.
bool page_owner_is_disputed(const PageOwner *owner, uint64_t address);

// Appends a warning if an ambiguous match gives any of the page another name.
void page_owner_add_warning(const PageOwner *owner, GPtrArray *warnings);
