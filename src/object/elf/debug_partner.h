// Finds the separate file that holds a stripped file's symbols and DWARF.
#pragma once

#include "object/elf/elf_file.h"
#include "object/object_file.h"

// Follows the build id, a module's path, then .gnu_debuglink. Returns NULL if no file of the same
// build is found; *stale_path, which the caller frees, is then set if one of another build was.
// `search`, which may be NULL, is asked last.
ElfFile *debug_partner_open(ElfFile *file, const DebugSearch *search, char **stale_path);

// Whether the build ids agree, or else the CRC in the file's link.
bool debug_partner_matches(ElfFile *file, const ElfFile *candidate);
