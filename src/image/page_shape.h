// What a page of code tells of where functions start, without any file to compare it with.
#pragma once

#include <glib.h>

#include "base/sample.h"

typedef enum {
    SPOT_INSIDE,      // an instruction
    SPOT_INSTRUCTION, // begins here, and the one before runs into it
    SPOT_ENTRY,       // a function could begin here: after a return, a jump or their padding
    SPOT_UNKNOWN,
} Spot;

#define SHAPE_ALIGNMENTS 5 // 1, 2, 4, 8 and 16 bytes

typedef struct {
    uint64_t site;
    uint64_t target;
} ShapeCall;

typedef struct {
    const CodePage *page;
    GArray *calls;   // a ShapeCall for each distinct target of a direct call
    GArray *entries; // the likeliest starts of functions in the page, as uint64_t
    // Of the addresses with each shape_alignment(), the share that are SPOT_ENTRY.
    double entry_share[SHAPE_ALIGNMENTS];
    uint8_t spots[PAGE_BYTES];
} PageShape;

// The page is borrowed.
PageShape *page_shape_new(const CodePage *page);
void page_shape_free(PageShape *shape);

static inline unsigned shape_alignment(uint64_t address)
{
    return __builtin_ctzll(address | 1U << (SHAPE_ALIGNMENTS - 1));
}

// Arm puts constants among its code and mixes two encodings, so some of what is decoded is noise.
static inline bool shape_is_noisy(const PageShape *shape)
{
    return shape->page->isa == ISA_ARM || shape->page->isa == ISA_THUMB;
}
