// The guest's physical memory, read where it lies in this process. QEMU's own calls for that would
// reach devices too.
#pragma once

#include "base/memory.h"
#include "channel/channel.h"

// A map comes from another process, so QEMU's own mappings have the last word on what may be loaded
// from. Call this on a private copy.
void guest_ram_check(RamMap *map);

// What one vCPU has of a checked map. Reading it is safe in a signal handler.
typedef struct {
    Memory memory;
    const RamMap *map;
    uint32_t cpu; // its cpu-index
} RamView;

RamView guest_ram_view(const RamMap *map, uint32_t cpu);

typedef struct {
    RamView view;
    uint32_t serial; // 0 before the first update
    RamMap map;
} GuestRam;

// Takes over the channel's map if that has changed, and returns this vCPU's view of it.
Memory *guest_ram_update(GuestRam *ram, const Channel *channel, uint32_t cpu);
