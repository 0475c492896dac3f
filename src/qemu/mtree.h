// Reads the monitor's descriptions of guest memory.
#pragma once

#include <glib.h>

#include "memory/ram_map.h"

typedef struct {
    uint64_t start;
    uint64_t size;
    char label[64]; // the memory region's name, and whatever follows it on the line
} MtreeRange;

// The RAM and ROM of the system address space, from `info mtree -f`: an array of MtreeRange.
GArray *mtree_parse(const char *text);

// Adds a range to the map, given the reply to `gpa2hva` for its start. `machine_ram` is the QOM
// path of the machine's own RAM. A full map keeps its largest regions.
// Returns false, and adds nothing, if the reply shows that the range is no longer what it was.
bool mtree_add_range(RamMap *map, const MtreeRange *range, const char *gpa2hva,
                     const char *machine_ram);
