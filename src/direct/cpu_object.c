// An object is known by its thread's id and, shortly before that, a pointer to its own path. The
// path tells apart vCPUs that share a thread, and no copy of the registers has either. The pointer
// is the anchor, since a member between the two may happen to equal the id.
#include "direct/cpu_object.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "qemu/qmp.h"

#define PATH_REACH 256
#define CHUNK_PAGES 64
#define PAGE_IN_USE (UINT64_C(3) << 62) // present or swapped, in /proc/PID/pagemap

typedef struct {
    const Guest *guest;
    GArray *objects;
    unsigned missing;
    int pagemap;
    size_t page_bytes;
    uint32_t *chunk;
} Search;

size_t cpu_object_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size};
    struct iovec remote = {GSIZE_TO_POINTER(address), size}; // NOLINT(performance-no-int-to-ptr)
    ssize_t result = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    size_t done = result > 0 ? (size_t)result : 0;
    memset((uint8_t *)bytes + done, 0, size - done);
    return done;
}

static bool points_to_path(pid_t pid, uint64_t address, const char *path)
{
    uint64_t pointer;
    cpu_object_read(pid, address, &pointer, sizeof pointer);
    char text[sizeof((CpuObject *)NULL)->path];
    size_t size = strlen(path) + 1;
    return pointer && cpu_object_read(pid, pointer, text, size) == size &&
           memcmp(text, path, size) == 0;
}

// 0 if there is none.
static uint64_t find_anchor_before(pid_t pid, uint64_t address, const char *path)
{
    for (uint64_t back = sizeof(uint64_t); back <= PATH_REACH; back += sizeof(uint64_t)) {
        uint64_t anchor = (address & ~UINT64_C(7)) - back;
        if (points_to_path(pid, anchor, path))
            return anchor;
    }
    return 0;
}

static void search_pages(Search *search, uint64_t start, size_t size)
{
    pid_t pid = search->guest->pid;
    size_t words = cpu_object_read(pid, start, search->chunk, size) / sizeof(uint32_t);
    for (unsigned cpu = 0; cpu < search->objects->len; cpu++) {
        CpuObject *object = &g_array_index(search->objects, CpuObject, cpu);
        for (size_t i = 0; !object->anchor && i < words; i++) {
            if (search->chunk[i] != (uint32_t)object->thread)
                continue;
            object->anchor = find_anchor_before(pid, start + i * sizeof(uint32_t), object->path);
            search->missing -= object->anchor != 0;
        }
    }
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
    for (size_t first = 0; first < pages; first++) {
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
    while (address < end && search->missing) {
        uint64_t next = skip_guest_ram(&search->guest->ram, address) / page * page;
        if (next == address) {
            size_t pages = MIN(CHUNK_PAGES, (end - address) / page);
            search_chunk(search, address, pages);
            next += pages * page;
        }
        address = next;
    }
}

static bool search_process(const Guest *guest, GArray *objects, unsigned missing, GError **error)
{
    // QEMU's list of vCPUs holds ids and paths too. It is gone once another command is answered.
    g_autoptr(json_object) status = qmp_execute(guest->qmp, "query-status", NULL, error);
    if (!status)
        return false;
    g_autofree char *maps_path = g_strdup_printf("/proc/%d/maps", guest->pid);
    g_autofree char *pagemap_path = g_strdup_printf("/proc/%d/pagemap", guest->pid);
    g_autofree char *maps = NULL;
    if (!g_file_get_contents(maps_path, &maps, NULL, NULL))
        return error_set(error, ERROR_UNAVAILABLE, "%s cannot be read", maps_path);
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    g_autofree uint32_t *chunk = g_malloc(CHUNK_PAGES * page_bytes);
    int pagemap = open(pagemap_path, O_RDONLY | O_CLOEXEC);
    Search search = {guest, objects, missing, pagemap, page_bytes, chunk};
    g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
    for (char **line = lines; *line; line++)
        search_mapping(&search, *line);
    if (pagemap >= 0)
        close(pagemap);
    return search.missing == 0 ||
           error_set(error, ERROR_UNAVAILABLE, "a vCPU was not found in QEMU's memory");
}

static CpuObject describe(json_object *cpu, const GArray *known)
{
    const char *path = qmp_member_text(cpu, "qom-path");
    CpuObject object = {
        .index = (uint32_t)json_object_get_int(qmp_member(cpu, "cpu-index", json_type_int)),
        .thread = json_object_get_int(qmp_member(cpu, "thread-id", json_type_int)),
    };
    g_strlcpy(object.path, path ? path : "?", sizeof object.path);
    for (unsigned i = 0; i < known->len; i++) {
        const CpuObject *old = &g_array_index(known, CpuObject, i);
        if (old->thread == object.thread && strcmp(old->path, object.path) == 0)
            object.anchor = old->anchor;
    }
    return object;
}

bool cpu_objects_refresh(const Guest *guest, GArray *objects, bool *added, GError **error)
{
    g_autoptr(json_object) list = qmp_execute(guest->qmp, "query-cpus-fast", NULL, error);
    if (!list)
        return false;
    if (!json_object_is_type(list, json_type_array) || json_object_array_length(list) == 0)
        return error_set(error, ERROR_UNAVAILABLE, "QEMU lists no vCPU");
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(CpuObject));
    unsigned missing = 0;
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        CpuObject object = describe(json_object_array_get_idx(list, i), objects);
        // A vCPU that was unplugged and plugged in again is another object.
        if (object.anchor && !points_to_path(guest->pid, object.anchor, object.path))
            object.anchor = 0;
        missing += !object.anchor;
        g_array_append_val(found, object);
    }
    *added = missing > 0;
    if (missing && !search_process(guest, found, missing, error))
        return false;
    g_array_set_size(objects, 0);
    g_array_append_vals(objects, found->data, found->len);
    return true;
}
