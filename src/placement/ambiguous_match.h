// Several files may match a page equally well. Only what all of them say about it is believed.
#pragma once

#include "object/image.h"

typedef struct {
    Image *image;
    uint64_t offset; // running address minus the file's
} AmbiguousMatch;

// Whether they are one build, of which one copy was stripped.
bool ambiguous_match_is_copy(const Image *a, const Image *b);

// Whether both give one name to the function at this running address.
bool ambiguous_match_agrees_at(AmbiguousMatch a, AmbiguousMatch b, uint64_t address);
bool ambiguous_match_agrees_on_page(AmbiguousMatch a, AmbiguousMatch b, const CodePage *page);

// Of `image`'s frames, leaves only the real function's name, unless the other has the same lines
// and inlined calls at this running address. Returns the new depth.
uint32_t ambiguous_match_keep_shared(const Image *image, AmbiguousMatch alternative,
                                     uint64_t address, SourceFrame *frames, uint32_t depth);

// Appends the warning about these two, unless it is there already.
void ambiguous_match_add_warning(const Image *a, const Image *b, GPtrArray *warnings);
