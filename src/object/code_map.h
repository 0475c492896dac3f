// A file's executable bytes, by address. Immutable once read.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t address; // first, to be sorted by
    uint64_t size;
    const uint8_t *bytes;
    uint8_t *wildcards; // 0xff for each byte that a loader writes; may be NULL if there is none
} CodeRange;

typedef struct {
    CodeRange *ranges; // ascending and disjoint
    size_t count;
    uint64_t total_bytes;
    unsigned machine;    // as ELF numbers it; 0 where the file does not say
    unsigned word_bytes; // 4 or 8; likewise
} CodeMap;

// Takes over an array of CodeRanges, in any order.
void code_map_build(CodeMap *map, GArray *ranges);
void code_map_clear(CodeMap *map);

// The first range that ends above `address`, or NULL.
const CodeRange *code_map_next(const CodeMap *map, uint64_t address);

// The range that holds `address`, or NULL.
const CodeRange *code_map_find(const CodeMap *map, uint64_t address);
