// The guest's physical memory, read where it lies in this process. QEMU's own calls for that would
// reach devices too.
#pragma once

#include "base/memory.h"
#include "channel/channel.h"

typedef struct {
    Memory memory;
    uint32_t serial; // 0 before the first update
    uint32_t cpu;
    RamMap map;
} GuestRam;

// Takes over the channel's map if that has changed, and returns &ram->memory, which shows what
// the vCPU with this cpu-index has.
Memory *guest_ram_update(GuestRam *ram, const Channel *channel, uint32_t cpu);
