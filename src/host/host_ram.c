#include "host/host_ram.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "host/process_memory.h"

#define CACHED_PAGES 64
G_STATIC_ASSERT(PREFETCH_PAGES < CACHED_PAGES);
#define LINE_BYTES 64U
// A range that rides along costs about a third of a system call of its own.
#define PREFETCH_MIN_USES 5 // of the last 16 samples

typedef struct {
    uint64_t address;
    uint16_t from, to; // the part that `bytes` holds
    PrefetchEntry *entry;
} CachedPage;

struct HostRam {
    Memory memory;
    pid_t pid;
    int memory_fd; // read instead of the process, unless it is -1
    const RamMap *map;
    uint32_t cpu;
    PrefetchTable *prefetch;
    PrefetchTable own_prefetch;
    unsigned fetched; // how many pages in this sample; beyond CACHED_PAGES, the oldest give way
    CachedPage pages[CACHED_PAGES];
    uint8_t bytes[CACHED_PAGES][PAGE_BYTES];
};

static bool locate(const HostRam *ram, uint64_t address, size_t size, struct iovec *remote)
{
    const RamRegion *region = ram_map_find(ram->map, ram->cpu, address, size);
    if (!region || !region->host) {
        errno = EFAULT;
        return false;
    }
    *remote = (struct iovec){(void *)(uintptr_t)(region->host + address - region->start), size};
    return true;
}

// As process_vm_readv(), for ranges that pair up.
static ssize_t read_ranges(const HostRam *ram, const struct iovec *local,
                           const struct iovec *remote, unsigned count)
{
    if (ram->memory_fd < 0)
        return process_vm_readv(ram->pid, local, count, remote, count, 0);
    // Further ranges are only read ahead, which saves nothing where each costs a system call.
    return pread(ram->memory_fd, local->iov_base, local->iov_len,
                 (off_t)(uintptr_t)remote->iov_base);
}

static bool read_process(const HostRam *ram, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size};
    struct iovec remote;
    return locate(ram, address, size, &remote) &&
           read_ranges(ram, &local, &remote, 1) == (ssize_t)size;
}

// The page's entry, which displaces the one that was used longest ago if it is new.
static PrefetchEntry *entry_of(PrefetchTable *prefetch, uint64_t address)
{
    PrefetchEntry *stalest = prefetch->pages;
    for (PrefetchEntry *entry = prefetch->pages; entry < prefetch->pages + PREFETCH_PAGES;
         entry++) {
        if (entry->uses && entry->address == address)
            return entry;
        if (entry->uses < stalest->uses)
            stalest = entry;
    }
    *stalest = (PrefetchEntry){address, .from = PAGE_BYTES};
    return stalest;
}

static void note_use(PrefetchEntry *entry, uint64_t address, size_t size)
{
    if (entry->address != PAGE_START(address))
        return;
    unsigned offset = PAGE_OFFSET(address);
    entry->uses |= 1U << 15;
    entry->from = MIN(entry->from, offset / LINE_BYTES * LINE_BYTES);
    entry->to = MAX(entry->to, (offset + size + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES);
}

// Fetches a whole page into a slot. With a sample's first page come the ranges that recent samples
// often read.
static bool fetch(HostRam *ram, unsigned slot, uint64_t address)
{
    struct iovec local[1 + PREFETCH_PAGES] = {{ram->bytes[slot], PAGE_BYTES}};
    struct iovec remote[1 + PREFETCH_PAGES];
    if (!locate(ram, address, PAGE_BYTES, &remote[0]))
        return false;
    unsigned count = 1;
    for (unsigned i = 0; ram->fetched == 0 && i < PREFETCH_PAGES; i++) {
        PrefetchEntry *entry = &ram->prefetch->pages[i];
        size_t size = (size_t)entry->to - entry->from;
        if (__builtin_popcount(entry->uses) < PREFETCH_MIN_USES || entry->address == address ||
            !locate(ram, entry->address + entry->from, size, &remote[count]))
            continue;
        ram->pages[count] = (CachedPage){entry->address, entry->from, entry->to, entry};
        local[count] = (struct iovec){ram->bytes[count] + entry->from, size};
        count++;
    }
    ssize_t left = read_ranges(ram, local, remote, count) - PAGE_BYTES;
    if (left < 0) {
        ram->pages[slot].to = 0;
        return false;
    }
    ram->pages[slot] = (CachedPage){address, 0, PAGE_BYTES, entry_of(ram->prefetch, address)};
    for (unsigned i = 1; i < count && (left -= (ssize_t)local[i].iov_len) >= 0; i++)
        ram->fetched++;
    return true;
}

// The system call costs more than the copy, so a read that misses fetches its whole page.
static bool read_physical(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    HostRam *ram = (HostRam *)memory;
    size_t offset = PAGE_OFFSET(address);
    unsigned held = MIN(ram->fetched, CACHED_PAGES);
    unsigned slot = 0;
    while (slot < held && ram->pages[slot].address != PAGE_START(address))
        slot++;
    bool is_new = slot == held;
    if (is_new)
        slot = ram->fetched % CACHED_PAGES;
    if (is_new || offset < ram->pages[slot].from || offset + size > ram->pages[slot].to) {
        if (!fetch(ram, slot, PAGE_START(address)))
            return read_process(ram, address, buffer, size);
        ram->fetched += is_new;
    }
    note_use(ram->pages[slot].entry, address, size);
    memcpy(buffer, ram->bytes[slot] + offset, size);
    return true;
}

// Where some of the guest's RAM lies; 0 if that is not known of any.
static uint64_t any_host(const RamMap *map)
{
    for (uint32_t i = 0; i < map->count; i++) {
        if (map->regions[i].host)
            return map->regions[i].host;
    }
    return 0;
}

static HostRam *host_ram_new(pid_t pid, int memory_fd, const RamMap *map)
{
    HostRam *ram = g_new0(HostRam, 1);
    ram->memory.read = read_physical;
    ram->pid = pid;
    ram->memory_fd = memory_fd;
    ram->map = map;
    return ram;
}

HostRam *host_ram_open(pid_t pid, const RamMap *map, GError **error)
{
    if (pid <= 0) {
        error_set(error, ERROR_UNAVAILABLE,
                  "QEMU's process is not known; use a unix QMP socket on QEMU's own machine");
        return NULL;
    }
    uint8_t probe;
    if (process_memory_read(pid, any_host(map), &probe, 1) == 0) {
        // The kernel checks the right to read before it looks at the address.
        if (errno == EFAULT)
            error_set(error, ERROR_UNAVAILABLE, "QEMU does not tell where the guest's RAM is");
        else
            error_set(error, ERROR_UNAVAILABLE,
                      "cannot read QEMU's memory (%s); run qprof as root, or as QEMU's user with "
                      "`sysctl kernel.yama.ptrace_scope=0`",
                      g_strerror(errno));
        return NULL;
    }
    return host_ram_new(pid, -1, map);
}

HostRam *host_ram_open_with(pid_t pid, int memory_fd, const RamMap *map, GError **error)
{
    if (memory_fd < 0)
        return host_ram_open(pid, map, error);
    uint8_t probe;
    HostRam *ram = host_ram_open(pid, map, NULL);
    if (!ram && pread(memory_fd, &probe, 1, (off_t)any_host(map)) == 1)
        return host_ram_new(pid, memory_fd, map);
    close(memory_fd);
    return ram ? ram : host_ram_open(pid, map, error);
}

void host_ram_free(HostRam *ram)
{
    if (ram && ram->memory_fd >= 0)
        close(ram->memory_fd);
    g_free(ram);
}

Memory *host_ram_fresh_with(HostRam *ram, uint32_t cpu, PrefetchTable *prefetch)
{
    ram->cpu = cpu;
    ram->fetched = 0;
    ram->prefetch = prefetch;
    for (unsigned i = 0; i < PREFETCH_PAGES; i++)
        prefetch->pages[i].uses >>= 1;
    return &ram->memory;
}

Memory *host_ram_fresh(HostRam *ram, uint32_t cpu)
{
    return host_ram_fresh_with(ram, cpu, &ram->own_prefetch);
}
