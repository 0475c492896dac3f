#include "host/process_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_PAGES 64
#define PAGE_IN_USE (UINT64_C(3) << 62) // present or swapped, in /proc/PID/pagemap

typedef struct {
    pid_t pid;
    const RamMap *guest_ram;
    ProcessVisitor visit;
    void *context;
    int pagemap;
    size_t page_bytes;
    void *chunk;
    bool going;
} Search;

size_t process_memory_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size};
    struct iovec remote = {GSIZE_TO_POINTER(address), size}; // NOLINT(performance-no-int-to-ptr)
    ssize_t result = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    size_t done = result > 0 ? (size_t)result : 0;
    memset((uint8_t *)bytes + done, 0, size - done);
    return done;
}

bool process_memory_gather(pid_t pid, const struct iovec *ranges, unsigned count, void *bytes,
                           size_t size)
{
    errno = EFAULT; // a short read sets none
    return process_vm_readv(pid, &(struct iovec){bytes, size}, 1, ranges, count, 0) ==
           (ssize_t)size;
}

static void search_pages(Search *search, uint64_t start, size_t size)
{
    size = process_memory_read(search->pid, start, search->chunk, size);
    search->going = search->visit(search->context, start, search->chunk, size);
}

// Where the guest RAM at `address` ends; `address` itself if there is none.
static uint64_t skip_guest_ram(const RamMap *map, uint64_t address)
{
    for (uint32_t i = 0; i < map->count; i++) {
        const RamRegion *region = &map->regions[i];
        if (region->host && address - region->host < region->size)
            return region->host + region->size;
    }
    return address;
}

// Reading a page that QEMU has never touched would cost it page tables.
static void search_chunk(Search *search, uint64_t start, size_t pages)
{
    uint64_t entries[CHUNK_PAGES];
    size_t page = search->page_bytes;
    size_t size = pages * sizeof entries[0];
    if (pread(search->pagemap, entries, size, (off_t)(start / page * sizeof entries[0])) !=
        (ssize_t)size)
        memset(entries, 0xff, size);
    for (size_t first = 0; first < pages && search->going; first++) {
        size_t end = first;
        while (end < pages && (entries[end] & PAGE_IN_USE))
            end++;
        if (end > first)
            search_pages(search, start + first * page, (end - first) * page);
        first = end;
    }
}

static void search_mapping(Search *search, const char *line)
{
    char *rest;
    uint64_t address = g_ascii_strtoull(line, &rest, 16);
    if (*rest != '-')
        return;
    uint64_t end = g_ascii_strtoull(rest + 1, &rest, 16);
    // That leaves out the code buffer, which is executable or shared, and all files.
    if (!g_str_has_prefix(rest, " rw-p") || strchr(rest, '/'))
        return;
    size_t page = search->page_bytes;
    while (address < end && search->going) {
        uint64_t next = skip_guest_ram(search->guest_ram, address) / page * page;
        if (next == address) {
            size_t pages = MIN(CHUNK_PAGES, (end - address) / page);
            search_chunk(search, address, pages);
            next += pages * page;
        }
        address = next;
    }
}

bool process_memory_search(pid_t pid, const RamMap *guest_ram, ProcessVisitor visit, void *context,
                           GError **error)
{
    g_autofree char *maps_path = g_strdup_printf("/proc/%d/maps", pid);
    g_autofree char *pagemap_path = g_strdup_printf("/proc/%d/pagemap", pid);
    g_autofree char *maps = NULL;
    if (!g_file_get_contents(maps_path, &maps, NULL, NULL))
        return error_set(error, ERROR_UNAVAILABLE, "%s cannot be read", maps_path);
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    g_autofree void *chunk = g_malloc(CHUNK_PAGES * page_bytes);
    int pagemap = open(pagemap_path, O_RDONLY | O_CLOEXEC);
    Search search = {pid, guest_ram, visit, context, pagemap, page_bytes, chunk, true};
    g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
    for (char **line = lines; *line; line++)
        search_mapping(&search, *line);
    if (pagemap >= 0)
        close(pagemap);
    return true;
}
