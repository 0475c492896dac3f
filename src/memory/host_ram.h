// The guest's physical memory, read out of QEMU's process without its help.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "memory/memory.h"
#include "memory/ram_map.h"

typedef struct HostRam HostRam;

// Fails with ERROR_UNAVAILABLE, saying what would allow it, if this user may not read that
// process. `map` is borrowed, and may change between samples.
HostRam *host_ram_open(pid_t pid, const RamMap *map, GError **error);
void host_ram_free(HostRam *ram);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostRam, host_ram_free)

// Physical memory as it is from now on: call it for each sample, as reads are cached until the
// next call.
Memory *host_ram_fresh(HostRam *ram);
