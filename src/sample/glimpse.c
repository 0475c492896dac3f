#include "sample/glimpse.h"

#include <errno.h>
#include <string.h>

#include "memory/host_ram.h"
#include "memory/paged.h"

// The part of a stack that changes fastest, around where its pointer last was.
#define WINDOW_BELOW 768
#define WINDOW_BYTES 1536
#define WINDOW_PIECES 2
#define HINT_BITS 8

// Physical, so that a translation which has gone stale yields a miss and never a wrong byte.
typedef struct {
    unsigned count;
    struct {
        uint64_t start;
        size_t size;
    } pieces[WINDOW_PIECES];
} Window;

// Physical memory, with the window's part taken from a copy.
typedef struct {
    Memory memory;
    Memory *rest;
    Window window;
    uint8_t bytes[WINDOW_BYTES];
    PagedMemory paged;
} Overlay;

// Where a stack's page lay when it was last seen.
typedef struct {
    uint64_t page;
    uint64_t physical;
} Hint;

#define BATCH_MAX (2 * (WINDOW_PIECES + CPU_FINDER_MAX_RANGES))

typedef struct {
    unsigned count;
    size_t bytes;
    struct iovec local[BATCH_MAX];
    struct iovec remote[BATCH_MAX];
} Batch;

// What a vCPU's last samples suggest for its next.
typedef struct {
    Window window;
    RamHabits habits;
} Forecast;

struct Glimpser {
    const Guest *guest;
    HostRam *ram;
    GArray *forecasts; // of each vCPU
    Overlay before;
    Overlay after;
    uint8_t registers[2][CPU_FINDER_MAX_BYTES];
    Hint hints[1U << HINT_BITS];
};

static const uint8_t *find_copy(const Overlay *overlay, uint64_t address, size_t size)
{
    const uint8_t *bytes = overlay->bytes;
    for (unsigned i = 0; i < overlay->window.count; i++) {
        uint64_t offset = address - overlay->window.pieces[i].start;
        size_t held = overlay->window.pieces[i].size;
        if (offset < held && size <= held - offset)
            return bytes + offset;
        bytes += held;
    }
    return NULL;
}

static bool read_overlay(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const Overlay *overlay = (const Overlay *)memory;
    const uint8_t *copy = find_copy(overlay, address, size);
    if (copy)
        memcpy(buffer, copy, size);
    return copy || overlay->rest->read(overlay->rest, address, buffer, size);
}

Glimpser *glimpser_new(const Guest *guest, GError **error)
{
    HostRam *ram = host_ram_open(guest->pid, &guest->ram, error);
    if (!ram)
        return NULL;
    Glimpser *glimpser = g_new0(Glimpser, 1);
    glimpser->guest = guest;
    glimpser->ram = ram;
    glimpser->forecasts = g_array_new(false, true, sizeof(Forecast));
    glimpser->before.memory.read = glimpser->after.memory.read = read_overlay;
    return glimpser;
}

void glimpser_free(Glimpser *glimpser)
{
    host_ram_free(glimpser->ram);
    g_array_unref(glimpser->forecasts);
    g_free(glimpser);
}

// Returns the end of the local bytes.
static uint8_t *add_range(Batch *batch, uint8_t *local, struct iovec remote)
{
    batch->local[batch->count] = (struct iovec){local, remote.iov_len};
    batch->remote[batch->count++] = remote;
    batch->bytes += remote.iov_len;
    return local + remote.iov_len;
}

static void add_window(Batch *batch, const RamMap *map, uint32_t cpu, const Window *window,
                       Overlay *overlay)
{
    uint8_t *local = overlay->bytes;
    overlay->window = *window;
    for (unsigned i = 0; i < window->count; i++) {
        uint64_t start = window->pieces[i].start;
        const RamRegion *region = ram_map_find(map, cpu, start, window->pieces[i].size);
        if (!region || !region->host) {
            overlay->window.count = i;
            return;
        }
        void *host = (void *)(uintptr_t)(region->host + start - region->start);
        local = add_range(batch, local, (struct iovec){host, window->pieces[i].size});
    }
}

// One system call: the stack, the registers, the stack again, and the registers again.
static bool read_at_once(Glimpser *glimpser, const CpuPlace *place, const Window *window)
{
    Batch batch = {0};
    add_window(&batch, &glimpser->guest->ram, place->index, window, &glimpser->before);
    uint8_t *rest = glimpser->registers[0];
    for (unsigned i = 0; i < place->range_count; i++) {
        rest = add_range(&batch, rest, place->ranges[i]);
        if (i == 0)
            add_window(&batch, &glimpser->guest->ram, place->index, window, &glimpser->after);
    }
    add_range(&batch, glimpser->registers[1], place->ranges[0]);
    errno = EFAULT;
    return process_vm_readv(glimpser->guest->pid, batch.local, batch.count, batch.remote,
                            batch.count, 0) == (ssize_t)batch.bytes;
}

static Window window_around(PagedMemory *paged, uint64_t sp)
{
    Window window = {0};
    uint64_t end = sp - WINDOW_BELOW + WINDOW_BYTES;
    for (uint64_t address = sp - WINDOW_BELOW; address != end;) {
        size_t size = MIN(end - address, PAGE_BYTES - PAGE_OFFSET(address));
        if (paged_memory_translate(paged, address, &window.pieces[window.count].start))
            window.pieces[window.count++].size = size;
        address += size;
    }
    return window;
}

// On a stack other than the last sample's, the likely page is fetched before the page tables are.
// Returns whether the window holds the stack's top.
static bool fetch_top(Glimpser *glimpser, uint64_t sp)
{
    Overlay *after = &glimpser->after;
    uint64_t page = PAGE_START(sp);
    Hint *hint = &glimpser->hints[page * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HINT_BITS)];
    uint8_t byte;
    if (hint->page == page)
        read_overlay(&after->memory, hint->physical + PAGE_OFFSET(sp), &byte, 1);
    uint64_t physical;
    if (!paged_memory_translate(&after->paged, sp, &physical))
        return false;
    *hint = (Hint){page, PAGE_START(physical)};
    read_overlay(&after->memory, physical, &byte, 1);
    return find_copy(after, physical, 1) != NULL;
}

static void open_memory(Glimpser *glimpser, uint32_t cpu, Forecast *forecast, Glimpse *glimpse)
{
    const CpuState *state = &glimpse->state;
    const Arch *arch = glimpser->guest->arch;
    Overlay *before = &glimpser->before;
    Overlay *after = &glimpser->after;
    before->rest = after->rest = host_ram_fresh_with(glimpser->ram, cpu, &forecast->habits);
    glimpse->after = paged_memory_init(&after->paged, arch, &state->mmu, &after->memory);
    uint64_t sp = state->stack_base + state->registers[REG_SP];
    if (fetch_top(glimpser, sp) && memcmp(before->bytes, after->bytes, WINDOW_BYTES) != 0) {
        glimpse->before = paged_memory_init(&before->paged, arch, &state->mmu, &before->memory);
        glimpse->moved = true;
    }
    forecast->window = window_around(&after->paged, sp);
}

GlimpseResult glimpser_take(Glimpser *glimpser, const CpuFinder *finder, unsigned cpu,
                            Glimpse *glimpse)
{
    if (cpu >= glimpser->forecasts->len)
        g_array_set_size(glimpser->forecasts, cpu + 1);
    Forecast *forecast = &g_array_index(glimpser->forecasts, Forecast, cpu);
    const CpuPlace *place = cpu_finder_place(finder, cpu);
    // Equal, so that what the window leaves unfilled does not count as a change.
    memset(glimpser->before.bytes, 0, WINDOW_BYTES);
    memset(glimpser->after.bytes, 0, WINDOW_BYTES);
    // The window's RAM may just have been unplugged.
    if (!read_at_once(glimpser, place, &forecast->window) &&
        !read_at_once(glimpser, place, &(Window){0}))
        return GLIMPSE_UNREADABLE;
    *glimpse = (Glimpse){0};
    if (!cpu_finder_decode(finder, cpu, glimpser->registers[0], &glimpse->state))
        return GLIMPSE_TOO_EARLY;
    glimpse->moved =
        memcmp(glimpser->registers[0], glimpser->registers[1], place->ranges[0].iov_len) != 0;
    if (glimpse->state.mmu_known)
        open_memory(glimpser, place->index, forecast, glimpse);
    return GLIMPSE_TAKEN;
}
