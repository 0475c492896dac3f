// What a file's relocations do to its sections.
#pragma once

#include "object/code_map.h"
#include "object/elf/elf_file.h"

// Relocates the contents of a section of data, such as DWARF or ORC. False if a table is damaged,
// or if a loaded section needs a kind of relocation that is not known.
bool relocation_apply(ElfFile *object, const ElfSection *section, uint8_t *contents, size_t size);

// For a section of code: `size` bytes, 0xff where the loader writes and else 0. NULL if a table is
// damaged. The caller frees them.
uint8_t *relocation_wildcards(ElfFile *object, const ElfSection *section, const uint8_t *code,
                              size_t size);

// For a linked file: gives wildcards to the ranges that hold words which its loader, or its own
// start-up code, rewrites.
void relocation_mark_linked(const ElfFile *file, CodeMap *code);
