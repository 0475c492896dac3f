// Recognises a function's entry by the page of code around it, wherever its file is loaded.
// A signature holds no pointers, and judging is pure, so that the plugin can do it.
#pragma once

#include "placement/page_match.h"

#define SIGNATURE_MAX_RIVALS 4

// The code on both sides of one address, which lies at index PAGE_BYTES.
typedef struct {
    uint32_t before;
    uint32_t after; // 0 if the file has no code, as with a text map
    bool has_wildcards;
    uint8_t bytes[2 * PAGE_BYTES];
    uint8_t wildcards[2 * PAGE_BYTES];
} Surroundings;

typedef struct {
    uint64_t address; // in the file
    uint8_t isa;      // any that the file's machine has
    bool distinct;    // it can be told even where the file is not moved by whole pages
    Surroundings own;
    // Other places that could pass for it. The count may be above the most that are kept.
    uint32_t rival_count;
    Surroundings rivals[SIGNATURE_MAX_RIVALS];
} Signature;

typedef enum {
    LIKENESS_OTHER,
    LIKENESS_UNSURE, // only the address can tell
    LIKENESS_SAME,
} Likeness;

// Copies them from a range, which holds `address`.
void surroundings_read(Surroundings *surroundings, const CodeRange *range, uint64_t address);

// A quick test of the first few bytes. `size` bytes can be read at `code`.
bool signature_may_begin(const Signature *signature, const uint8_t *code, size_t size);

// Whether the entry lies at index `at` of a page's bytes.
Likeness signature_judge(const Signature *signature, const uint8_t *page, uint32_t at);
