// Gives addresses to the sections of a relocatable object, which states none.
#pragma once

#include "object/elf/elf_file.h"

// Code sections that Linux loads side by side get addresses side by side, from 0. Any other stands
// far from the rest, so that it is placed at an offset of its own.
void object_lay_out(ElfFile *object);

// Gives a debug file the addresses of the object that it describes. Call it before any other use.
void object_share_layout(const ElfFile *object, ElfFile *debug_file);

bool object_is_linux_module(const ElfFile *file);
