// Which bytes of an ELF file are code.
#pragma once

#include "object/code_map.h"
#include "object/elf/elf_file.h"

// Takes the executable sections, and from the others the bytes of each function among `symbols`, an
// array of RawSymbols. The bytes stay the file's. Fails if it holds no code.
bool elf_code_read(CodeMap *map, ElfFile *file, const GArray *symbols, GError **error);
// For a debug-only file: where the code would be. The ranges have no bytes.
void elf_code_read_extents(CodeMap *map, const ElfFile *file, const GArray *symbols);
// Whether the address is in a section that is loaded from the file, but is not executable.
bool elf_code_is_unmarked(const ElfFile *file, uint64_t address);
// The sections that are not executable but have labels, which may be those of code or of data.
void elf_code_read_unmarked(CodeMap *map, ElfFile *file, const GArray *symbols);
