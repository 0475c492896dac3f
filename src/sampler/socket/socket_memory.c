#include "sampler/socket/socket_memory.h"

#include <stdlib.h>
#include <string.h>

#include "arch/paged.h"
#include "host/host_ram.h"

// Reads are cached in blocks. QEMU spells each byte out, so a whole page is too dear.
#define BLOCK_BYTES 128u
#define BLOCK_START(address) ((address) & ~(uint64_t)(BLOCK_BYTES - 1))
#define STACK_READ_AHEAD 512u
// A forecast and its packets must fit the 4,096 bytes that QEMU takes in at once.
#define MAX_FORECAST_READS 64
// How many samples a block stays in the forecast after its last use.
#define FORECAST_AGE 4
// Code is taken to fill the aligned span in which a pc was seen. The PC's video memory, the
// device most closely surrounded by code, is one such span of its own.
#define CODE_SPAN_BYTES (UINT64_C(128) * 1024)
#define MAX_SEEN_PLACES 65536

typedef struct {
    uint64_t address; // first, as it is the key
    uint64_t fetched; // in which sample
    uint64_t used;    // likewise, not counting reads of whole pages
    bool readable;
    uint8_t bytes[BLOCK_BYTES];
} Block;

typedef struct {
    Memory memory;
    SocketMemory *owner;
} View;

struct SocketMemory {
    const Guest *guest;
    const RamMap *map;
    SocketReader reader;
    HostRam *host_ram;
    GError *failure;
    uint64_t sample;

    View physical_view;
    View mapped_view;
    View virtual_view;
    Memory *physical; // of this vCPU in this sample; NULL if there is no map
    PagedMemory paged;

    uint32_t cpu;
    CpuState state;
    uint64_t translated_page; // with bit 0 set, so that zero means none
    uint64_t translation;

    GHashTable *physical_blocks;
    GHashTable *virtual_blocks; // of one vCPU in one sample
    GHashTable *seen_places;
    SocketRead forecast[MAX_FORECAST_READS];
    size_t forecast_count;
};

static Block *fresh_block(const SocketMemory *memory, GHashTable *blocks, uint64_t address)
{
    Block *block = g_hash_table_lookup(blocks, &address);
    return block && block->fetched == memory->sample ? block : NULL;
}

static void store(const SocketMemory *memory, GHashTable *blocks, const SocketRead *read)
{
    for (uint32_t offset = 0; offset < read->size; offset += BLOCK_BYTES) {
        uint64_t address = read->address + offset;
        Block *block = g_hash_table_lookup(blocks, &address);
        if (!block) {
            block = g_new0(Block, 1);
            block->address = address;
            g_hash_table_add(blocks, block);
        }
        block->fetched = memory->sample;
        block->readable = read->done;
        memcpy(block->bytes, read->bytes + offset, BLOCK_BYTES);
    }
}

// Fetches whole blocks of one page, in one round trip.
static bool fetch(SocketMemory *memory, GHashTable *blocks, uint64_t start, uint32_t size)
{
    if (memory->failure)
        return false;
    SocketRead reads[PAGE_BYTES / SOCKET_READ_MAX_BYTES];
    size_t count = 0;
    for (uint32_t offset = 0; offset < size; offset += SOCKET_READ_MAX_BYTES)
        reads[count++] = (SocketRead){start + offset, MIN(size - offset, SOCKET_READ_MAX_BYTES)};
    const SocketReader *reader = &memory->reader;
    bool answered =
        blocks == memory->physical_blocks
            ? reader->read_physical(reader->context, reads, count, &memory->failure)
            : reader->read_virtual(reader->context, memory->cpu, reads, count, &memory->failure);
    for (size_t i = 0; answered && i < count; i++)
        store(memory, blocks, &reads[i]);
    return answered;
}

// Whether a physical read through the socket would reach RAM.
static bool is_on_bus(const SocketMemory *memory, uint64_t address, uint64_t size)
{
    const RamRegion *region = ram_map_find(memory->map, memory->cpu, address, size);
    return region && !region->off_bus;
}

// How much to fetch from `start`, a block that is missing, for a read of `size` bytes from there.
static uint32_t fetch_size(const SocketMemory *memory, GHashTable *blocks, uint64_t start,
                           size_t size)
{
    uint32_t needed = (uint32_t)BLOCK_START(size + BLOCK_BYTES - 1);
    uint64_t sp = memory->state.stack_base + memory->state.registers[REG_SP];
    // Physical or virtual, a stack's blocks lie at or just above the place of sp in its page.
    bool like_stack = PAGE_OFFSET(start) - PAGE_OFFSET(BLOCK_START(sp)) < STACK_READ_AHEAD ||
                      fresh_block(memory, blocks, start - BLOCK_BYTES);
    uint32_t ahead = MIN(STACK_READ_AHEAD, PAGE_BYTES - PAGE_OFFSET(start));
    if (!like_stack || (blocks == memory->physical_blocks && !is_on_bus(memory, start, ahead)))
        return needed;
    return MAX(needed, ahead);
}

static bool read_blocks(SocketMemory *memory, GHashTable *blocks, uint64_t address, uint8_t *buffer,
                        size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t start = BLOCK_START(address + done);
        size_t offset = address + done - start;
        Block *block = fresh_block(memory, blocks, start);
        if (!block &&
            fetch(memory, blocks, start, fetch_size(memory, blocks, start, offset + size - done)))
            block = fresh_block(memory, blocks, start);
        if (!block || !block->readable)
            return false;
        if (size < PAGE_BYTES)
            block->used = memory->sample;
        size_t part = MIN(size - done, BLOCK_BYTES - offset);
        memcpy(buffer + done, block->bytes + offset, part);
        done += part;
    }
    return true;
}

static bool read_physical(Memory *view, uint64_t address, void *buffer, size_t size)
{
    SocketMemory *memory = ((View *)view)->owner;
    uint64_t start = BLOCK_START(address);
    return is_on_bus(memory, start, BLOCK_START(address - start + size + BLOCK_BYTES - 1)) &&
           read_blocks(memory, memory->physical_blocks, address, buffer, size);
}

// An address means something only in its own address space, and with the MMU as it was.
typedef struct {
    uint64_t start;
    uint64_t space;
    bool paged;
    bool code;
} Place;

static guint hash_place(const void *hashed)
{
    const Place *place = hashed;
    return (guint)((place->start ^ place->space) / PAGE_BYTES);
}

static gboolean places_equal(const void *first, const void *second)
{
    const Place *a = first;
    const Place *b = second;
    return a->start == b->start && a->space == b->space && a->paged == b->paged &&
           a->code == b->code;
}

static Place place_of(const CpuState *state, uint64_t address, bool code)
{
    return (Place){code ? address & ~(CODE_SPAN_BYTES - 1) : PAGE_START(address),
                   state->user ? state->space : 0, state->mmu.enabled, code};
}

static bool was_seen(const SocketMemory *memory, uint64_t address, bool code)
{
    Place place = place_of(&memory->state, address, code);
    return g_hash_table_contains(memory->seen_places, &place);
}

static void note_seen(SocketMemory *memory, uint64_t address, bool code)
{
    Place place = place_of(&memory->state, address, code);
    if (!g_hash_table_contains(memory->seen_places, &place))
        g_hash_table_add(memory->seen_places, g_memdup2(&place, sizeof place));
}

static bool read_virtual(Memory *view, uint64_t address, void *buffer, size_t size)
{
    SocketMemory *memory = ((View *)view)->owner;
    return (was_seen(memory, address, false) || was_seen(memory, address, true)) &&
           read_blocks(memory, memory->virtual_blocks, address, buffer, size);
}

static bool translate(SocketMemory *memory, uint64_t address, uint64_t *translated)
{
    if (memory->state.mmu_known)
        return paged_memory_translate(&memory->paged, address, translated);
    uint64_t page = PAGE_START(address);
    if (memory->translated_page != (page | 1)) {
        if (memory->failure || !memory->reader.translate(memory->reader.context, memory->cpu, page,
                                                         &memory->translation, &memory->failure))
            return false;
        memory->translated_page = page | 1;
    }
    *translated = memory->translation + PAGE_OFFSET(address);
    return memory->translation != UINT64_MAX;
}

// Whether only a virtual read, which QEMU makes as the vCPU would, reaches this RAM.
static bool needs_virtual_read(const SocketMemory *memory, const RamRegion *region)
{
    return region && memory->reader.read_virtual &&
           (memory->host_ram ? !region->host : region->off_bus);
}

static bool any_needs_virtual_read(const SocketMemory *memory)
{
    for (uint32_t i = 0; i < memory->map->count; i++) {
        if (needs_virtual_read(memory, &memory->map->regions[i]))
            return true;
    }
    return false;
}

static bool read_mapped(Memory *view, uint64_t address, void *buffer, size_t size)
{
    SocketMemory *memory = ((View *)view)->owner;
    uint64_t translated;
    // The page tables may lie in such RAM too.
    if (!translate(memory, address, &translated))
        return memory->state.mmu_known && any_needs_virtual_read(memory) &&
               read_virtual(view, address, buffer, size);
    if (memory->physical->read(memory->physical, translated, buffer, size))
        return true;
    // A virtual read may fetch any more of its page.
    const RamRegion *region =
        ram_map_find(memory->map, memory->cpu, PAGE_START(translated), PAGE_BYTES);
    return needs_virtual_read(memory, region) && read_virtual(view, address, buffer, size);
}

SocketMemory *socket_memory_new(const Guest *guest, const RamMap *map, const SocketReader *reader)
{
    SocketMemory *memory = g_new0(SocketMemory, 1);
    memory->guest = guest;
    memory->map = map;
    memory->reader = *reader;
    memory->host_ram = host_ram_open(guest->pid, map, NULL);
    memory->physical_view = (View){{read_physical}, memory};
    memory->mapped_view = (View){{read_mapped}, memory};
    memory->virtual_view = (View){{read_virtual}, memory};
    memory->physical_blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    memory->virtual_blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    memory->seen_places = g_hash_table_new_full(hash_place, places_equal, g_free, NULL);
    memory->sample = FORECAST_AGE; // so that a block that was never used is old
    return memory;
}

void socket_memory_free(SocketMemory *memory)
{
    if (!memory)
        return;
    host_ram_free(memory->host_ram);
    g_hash_table_unref(memory->physical_blocks);
    g_hash_table_unref(memory->virtual_blocks);
    g_hash_table_unref(memory->seen_places);
    g_clear_error(&memory->failure);
    g_free(memory);
}

static gboolean is_disused(void *key, void *block, void *memory)
{
    return ((SocketMemory *)memory)->sample - ((Block *)block)->used > FORECAST_AGE;
}

void socket_memory_begin(SocketMemory *memory)
{
    memory->sample++;
    g_hash_table_foreach_remove(memory->physical_blocks, is_disused, memory);
    if (g_hash_table_size(memory->seen_places) > MAX_SEEN_PLACES)
        g_hash_table_remove_all(memory->seen_places);
    memory->physical = NULL;
}

static int compare_blocks(const void *first, const void *second)
{
    uint64_t a = (*(const Block *const *)first)->address;
    uint64_t b = (*(const Block *const *)second)->address;
    return (a > b) - (a < b);
}

size_t socket_memory_forecast(SocketMemory *memory, SocketRead **reads)
{
    guint block_count;
    g_autofree void **blocks =
        g_hash_table_get_keys_as_array(memory->physical_blocks, &block_count);
    qsort((void *)blocks, block_count, sizeof *blocks, compare_blocks);
    size_t count = 0;
    for (guint i = 0; i < block_count; i++) {
        uint64_t address = ((const Block *)blocks[i])->address;
        SocketRead *last = count ? &memory->forecast[count - 1] : NULL;
        if (!is_on_bus(memory, address, BLOCK_BYTES))
            continue;
        if (last && last->address + last->size == address && last->size < SOCKET_READ_MAX_BYTES) {
            last->size += BLOCK_BYTES;
        } else if (count < MAX_FORECAST_READS) {
            memory->forecast[count].address = address;
            memory->forecast[count++].size = BLOCK_BYTES;
        }
    }
    memory->forecast_count = count;
    *reads = memory->forecast;
    return count;
}

void socket_memory_accept_forecast(SocketMemory *memory)
{
    for (size_t i = 0; i < memory->forecast_count; i++)
        store(memory, memory->physical_blocks, &memory->forecast[i]);
    memory->forecast_count = 0;
}

Memory *socket_memory_physical(SocketMemory *memory, uint32_t cpu)
{
    // vCPUs that have the same RAM share what was read of it.
    bool same_ram = memory->physical != NULL;
    for (uint32_t i = 0; same_ram && i < memory->map->count; i++)
        same_ram = !memory->map->regions[i].hidden_from;
    memory->cpu = cpu;
    if (!memory->host_ram)
        memory->physical = memory->map->count ? &memory->physical_view.memory : NULL;
    else if (!same_ram)
        memory->physical = host_ram_fresh(memory->host_ram, cpu);
    return memory->physical;
}

Memory *socket_memory_of(SocketMemory *memory, uint32_t cpu, const CpuState *state)
{
    Memory *physical = socket_memory_physical(memory, cpu);
    memory->state = *state;
    memory->translated_page = 0;
    bool mapped = physical && (state->mmu_known || memory->reader.translate);
    if (!mapped || any_needs_virtual_read(memory)) {
        g_hash_table_remove_all(memory->virtual_blocks);
        note_seen(memory, state->pc, true);
        if (state->known & 1U << REG_SP)
            note_seen(memory, state->stack_base + state->registers[REG_SP], false);
    }
    if (!mapped)
        return memory->reader.read_virtual ? &memory->virtual_view.memory : NULL;
    paged_memory_init(&memory->paged, memory->guest->arch, &state->mmu, physical);
    return &memory->mapped_view.memory;
}

bool socket_memory_end(SocketMemory *memory, GError **error)
{
    if (!memory->failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&memory->failure));
    return false;
}
