// The guest's physical memory, read out of QEMU's process without its help.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/ram_map.h"

typedef struct HostRam HostRam;

#define PREFETCH_PAGES 48

typedef struct {
    uint64_t address;
    uint16_t from, to; // the part of the page that was read
    uint16_t uses;     // a bit for each of the last samples, the latest highest
} PrefetchEntry;

// What recent samples read, page tables above all. The next sample fetches the same places anew in
// one system call, so no byte is ever carried over. Start with zeros.
typedef struct {
    PrefetchEntry pages[PREFETCH_PAGES];
} PrefetchTable;

// Fails with ERROR_UNAVAILABLE, saying what would allow it, if this user may not read that
// process. `map` is borrowed, and may change between samples.
HostRam *host_ram_open(pid_t pid, const RamMap *map, GError **error);
// The same, but where the process may not be read it uses `memory_fd`, an open /proc/PID/mem or -1.
// It takes that descriptor, even if it fails.
HostRam *host_ram_open_with(pid_t pid, int memory_fd, const RamMap *map, GError **error);
void host_ram_free(HostRam *ram);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostRam, host_ram_free)

// The physical memory of the vCPU with this cpu-index, as it is from now on: call it for each
// sample, as reads are cached until the next call.
Memory *host_ram_fresh(HostRam *ram, uint32_t cpu);
// The same, for a caller that keeps several tables, such as one for each vCPU. The table is
// borrowed until the next call.
Memory *host_ram_fresh_with(HostRam *ram, uint32_t cpu, PrefetchTable *prefetch);
