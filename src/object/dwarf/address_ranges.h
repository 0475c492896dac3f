// The address ranges of DWARF entries, searchable by address. For the DWARF reader's own use.
#pragma once

#include <elfutils/libdw.h>

#include "object/code_map.h"

typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t reach; // the highest end up to here, which bounds a search among overlaps
    Dwarf_Die entry;
} AddressRange;

// Appends an entry's ranges to an array of AddressRange. Linkers move those of discarded functions
// to 0 or to no address at all; the ones that start outside the code are left out.
void address_ranges_add(GArray *ranges, Dwarf_Die *entry, const CodeMap *code);

// Call between the last addition and the first search.
void address_ranges_sort(GArray *ranges);

// The ranges that hold `address`, latest start first: pass NULL, then the last result.
AddressRange *address_ranges_find(GArray *ranges, uint64_t address, AddressRange *previous);
