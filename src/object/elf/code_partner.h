// Finds the code that a debug-only file describes.
#pragma once

#include "object/elf/elf_file.h"

// Whether the file has executable sections, all without contents.
bool code_partner_needed(const ElfFile *file);

// Whether `debug` was split from `code`.
bool code_partner_matches(const ElfFile *debug, ElfFile *code);

// Looks in the debug file's folder and the one above. NULL if the partner is not there.
ElfFile *code_partner_open(const ElfFile *debug);
