// Twins are files that fit a page equally well. Only what all of them say about it is believed.
#pragma once

#include "object/image.h"

typedef struct {
    Image *image;
    uint64_t offset; // running address minus the file's
} Twin;

// Whether they are one build, of which one copy was stripped.
bool twins_are_copies(const Image *a, const Image *b);

// Whether both give one name to the function at this running address.
bool twins_agree_at(Twin a, Twin b, uint64_t address);
bool twins_agree_on_page(Twin a, Twin b, const CodePage *page);

// Of `image`'s frames, leaves only the real function's name, unless the twin has the same lines and
// inlined calls at this running address. Returns the new depth.
uint32_t twins_keep_shared(const Image *image, Twin twin, uint64_t address, SourceFrame *frames,
                           uint32_t depth);

// Appends the warning about these two, unless it is there already.
void twins_add_warning(const Image *a, const Image *b, GPtrArray *warnings);
