// Compilers split and copy functions (f.cold, f.part.0, f.isra.0). This finds whose they are.
#pragma once

#include "object/raw_symbol.h"

// The length of a symbol's name without its clone suffixes and its symbol version.
size_t clone_base_length(const char *symbol);

// From an array of RawSymbols, maps the address of each clone to that of the function that stands
// for its family. Keys and values point to uint64_t.
GHashTable *clone_find_origins(const GArray *symbols);
