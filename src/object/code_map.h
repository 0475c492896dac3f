// A file's executable bytes, by address. Immutable once read.
#pragma once

#include "object/elf/elf_file.h"

typedef struct {
    uint64_t address;
    uint64_t size;
    const uint8_t *bytes;
    uint8_t *wildcards; // 0xff for each byte that a loader writes; may be NULL if there is none
} CodeRange;

typedef struct {
    CodeRange *ranges; // ascending and disjoint
    size_t count;
    uint64_t total_bytes;
    unsigned machine; // as in ElfFile; 0 for a text map
    unsigned word_bytes;
} CodeMap;

// Takes the executable sections, and from the others the bytes of each function among `symbols`, an
// array of ElfSymbols. The bytes stay the file's. Fails if it holds no code.
bool code_map_read(CodeMap *map, ElfFile *file, const GArray *symbols, GError **error);
// For a debug-only file: where the code would be. The ranges have no bytes.
void code_map_read_extents(CodeMap *map, const ElfFile *file, const GArray *symbols);
// Whether the address is in a section that is loaded from the file, but is not executable.
bool code_map_is_unmarked(const ElfFile *file, uint64_t address);
// The sections that are not executable but have labels, which may be those of code or of data.
void code_map_read_unmarked(CodeMap *map, ElfFile *file, const GArray *symbols);
void code_map_clear(CodeMap *map);

// The first range that ends above `address`, or NULL.
const CodeRange *code_map_next(const CodeMap *map, uint64_t address);

// The range that holds `address`, or NULL.
const CodeRange *code_map_find(const CodeMap *map, uint64_t address);
