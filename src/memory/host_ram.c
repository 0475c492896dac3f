#include "memory/host_ram.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#define CACHED_PAGES 64

typedef struct {
    uint64_t address;
    uint64_t epoch;
    uint8_t bytes[PAGE_BYTES];
} CachedPage;

struct HostRam {
    Memory memory;
    pid_t pid;
    const RamMap *map;
    uint64_t epoch;
    CachedPage pages[CACHED_PAGES];
};

static bool read_process(const HostRam *ram, uint64_t address, void *buffer, size_t size)
{
    const RamRegion *region = ram_map_find(ram->map, address, size);
    if (!region || !region->host) {
        errno = EFAULT;
        return false;
    }
    struct iovec local = {buffer, size};
    struct iovec remote = {(void *)(uintptr_t)(region->host + address - region->start), size};
    return process_vm_readv(ram->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

// The system call costs more than the copy, so each read fetches its whole page.
static bool read_physical(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    HostRam *ram = (HostRam *)memory;
    uint64_t start = PAGE_START(address);
    CachedPage *page = &ram->pages[(start * UINT64_C(0x9e3779b97f4a7c15) >> 40) % CACHED_PAGES];
    if (page->address != start || page->epoch != ram->epoch) {
        page->epoch = 0;
        if (!read_process(ram, start, page->bytes, PAGE_BYTES))
            return read_process(ram, address, buffer, size);
        page->address = start;
        page->epoch = ram->epoch;
    }
    memcpy(buffer, page->bytes + PAGE_OFFSET(address), size);
    return true;
}

HostRam *host_ram_open(pid_t pid, const RamMap *map, GError **error)
{
    if (pid <= 0 || map->count == 0) {
        error_set(error, ERROR_UNAVAILABLE,
                  "QEMU's process is not known; use a unix QMP socket on QEMU's own machine");
        return NULL;
    }
    g_autoptr(HostRam) ram = g_new0(HostRam, 1);
    ram->memory.read = read_physical;
    ram->pid = pid;
    ram->map = map;
    uint8_t probe;
    if (!read_process(ram, map->regions[0].start, &probe, 1)) {
        error_set(error, ERROR_UNAVAILABLE,
                  "cannot read QEMU's memory (%s); run qprof as root, or as QEMU's user with "
                  "`sysctl kernel.yama.ptrace_scope=0`",
                  g_strerror(errno));
        return NULL;
    }
    return g_steal_pointer(&ram);
}

void host_ram_free(HostRam *ram)
{
    g_free(ram);
}

Memory *host_ram_fresh(HostRam *ram)
{
    ram->epoch++;
    return &ram->memory;
}
