// Types and variables from DWARF. A search reads the units in order until it finds the name, which
// for a kernel's central types is in one of the first.
#pragma once

#include <elfutils/libdw.h>

#include "object/types.h"

TypeSource *dwarf_types_new(Dwarf *dwarf);
// False for the DWARF of `gcc -g1`, which has only functions and lines.
bool dwarf_types_any(TypeSource *source);
void dwarf_types_free(TypeSource *source);
