// Which physical addresses are RAM or ROM. Nothing else is ever read, since a read of a device
// can change it.
#pragma once

#include "base/sample.h"

#define RAM_MAP_MAX_REGIONS 64

typedef struct {
    uint64_t start;
    uint64_t size;
    uint64_t host;  // where it lies in QEMU's process; 0 if unknown
    bool permanent; // the machine's own RAM, which cannot be unplugged and unmapped
} RamRegion;

typedef struct {
    uint32_t count;
    RamRegion regions[RAM_MAP_MAX_REGIONS];
} RamMap;

// The region that holds the whole range, or NULL.
const RamRegion *ram_map_find(const RamMap *map, uint64_t address, uint64_t size);
