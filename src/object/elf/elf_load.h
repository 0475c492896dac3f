// Opens an ELF file as a loader would see it. The sections of an object that is not linked get
// addresses, and its data is relocated to them.
#pragma once

#include "object/elf/elf_file.h"

ElfFile *elf_load(const char *path, GError **error);

// Likewise for elf_file_open_packed().
ElfFile *elf_load_packed(const ElfFile *outer, const ElfSection *section, GError **error);
