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
    // The system bus has something else here, such as a protection controller. QEMU's physical
    // debug reads would reach that.
    bool off_bus;
    uint64_t hidden_from; // the vCPUs that do not have it at this address; see ram_map_cpu_bit()
} RamRegion;

typedef struct {
    uint32_t count;
    uint32_t left_out; // regions for which there was no room
    RamRegion regions[RAM_MAP_MAX_REGIONS];
} RamMap;

// The last bit stands for all further vCPUs. Boards whose vCPUs differ in their RAM have few.
static inline uint64_t ram_map_cpu_bit(uint64_t cpu)
{
    return UINT64_C(1) << (cpu < 63 ? cpu : 63);
}

// The region that holds the whole range for the vCPU with this cpu-index, or NULL.
const RamRegion *ram_map_find(const RamMap *map, uint32_t cpu, uint64_t address, uint64_t size);

// Joins the region to the last one if it continues that. A full map keeps its largest regions.
void ram_map_add(RamMap *map, RamRegion region);
