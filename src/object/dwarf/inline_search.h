// Finds where functions were inlined, by name. For the DWARF reader's own use.
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

#include "base/cursor.h"

typedef struct {
    const char *name;  // without its scopes
    bool whole;        // else any part of a name will do
    GArray *addresses; // of uint64_t: gains one in each copy
} InlineSearch;

// False if .debug_str shows that the search would find nothing.
bool inline_search_may_find(const InlineSearch *search, Cursor strings);

void inline_search_unit(const InlineSearch *search, Dwarf_Die *unit);
