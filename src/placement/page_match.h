// Compares a page that ran with a file's code at one offset, and tells a kernel's patches to
// itself from the differences between two builds.
#pragma once

#include "base/sample.h"
#include "object/symbol_table.h"

typedef enum {
    MATCH_NONE,        // other code
    MATCH_OTHER_BUILD, // much is the same, but code has moved or was rewritten
    MATCH_SAME,        // equal but for patches
} MatchVerdict;

typedef struct {
    MatchVerdict verdict;
    // Bytes of the file's code in the page. Padding and wildcards are in neither count.
    uint32_t equal;
    uint32_t different;
    // With MATCH_OTHER_BUILD: no code was seen to have moved, so long patches would look the same.
    bool may_be_patched;
} PageMatch;

// `offset` is the running address minus the file's.
PageMatch page_match(const CodeMap *code, const SymbolTable *symbols, const CodePage *page,
                     uint64_t offset);
