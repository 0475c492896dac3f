// The code around a frame: its own page as it ran, and beyond that the file it belongs to, or
// else the guest's memory.
#pragma once

#include "placement/image_set.h"

typedef struct {
    Memory memory;
    const CodePage *page;
    Memory *guest;       // may be NULL
    Placement placement; // its image is NULL if the code belongs to no file
    uint64_t offset;     // from the file's addresses to the guest's
    uint64_t page_start; // where the page lies for this frame
} CodeView;

void code_view_init(CodeView *view, ImageSet *images, const CodePage *page, const Frame *frame,
                    Memory *guest);

// A number that is the same for two views only if they show the same code, as for CalleeCache.
uint64_t code_view_program(const CodeView *view);
