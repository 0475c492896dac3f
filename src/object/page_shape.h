// What a page of code tells of where functions start, without any file to compare it with.
#pragma once

#include <glib.h>

#include "arch/isa_tools.h"

typedef enum {
    SPOT_INSIDE,      // an instruction
    SPOT_INSTRUCTION, // begins here, and the one before runs into it
    SPOT_ENTRY,       // a function could begin here: after a return, a jump or their padding
    SPOT_UNKNOWN,
} Spot;

// Functions are aligned, and begin alike, so the chance of an entry differs with each remainder.
#define SHAPE_RESIDUES 16

typedef struct {
    uint64_t site;
    uint64_t target;
} ShapeCall;

typedef struct {
    const CodePage *page;
    GArray *calls;   // a ShapeCall for each distinct target of a direct call
    GArray *entries; // the likeliest starts of functions in the page, as uint64_t
    // Of the addresses with each remainder, the share that are SPOT_ENTRY.
    double entry_share[SHAPE_RESIDUES];
    uint8_t spots[PAGE_BYTES];
} PageShape;

// The page is borrowed.
PageShape *page_shape_new(const CodePage *page);
void page_shape_free(PageShape *shape);

// Whether some of what was decoded may be constants, or code in another encoding.
static inline bool shape_is_noisy(const PageShape *shape)
{
    return isa_tools(shape->page->isa)->has_literal_pools;
}
