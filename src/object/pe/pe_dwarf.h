// The DWARF that MinGW, or lld with /debug:dwarf, leaves inside a PE file.
#pragma once

#include "object/dwarf/dwarf_reader.h"
#include "object/pe/pe_file.h"

// libdw knows only ELF, so this makes an ELF file in memory of those sections. Its `fd` is -1 if
// there are none, and is else the caller's to close.
DwarfSource pe_dwarf_source(const PeFile *pe);
