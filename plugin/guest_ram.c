#include "guest_ram.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_physical(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const GuestRam *ram = (const GuestRam *)memory;
    const RamRegion *region = ram_map_find(&ram->map, ram->cpu, address, size);
    if (!region || !region->host)
        return false;
    void *source = (void *)(uintptr_t)(region->host + address - region->start);
    if (region->permanent) {
        memcpy(buffer, source, size);
        return true;
    }
    // It may have been unplugged, and this fails where a load would crash QEMU.
    return process_vm_readv(getpid(), &(struct iovec){buffer, size}, 1,
                            &(struct iovec){source, size}, 1, 0) == (ssize_t)size;
}

// The map comes from another process, so QEMU's own mappings have the last word.
static void check_permanence(RamMap *map)
{
    bool readable[RAM_MAP_MAX_REGIONS] = {0};
    FILE *mappings = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    while (mappings && getline(&line, &capacity, mappings) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);
        for (uint32_t i = 0; i < map->count && rest[1] == 'r'; i++) {
            const RamRegion *region = &map->regions[i];
            readable[i] |=
                region->host >= start && region->host < end && region->size <= end - region->host;
        }
    }
    free(line);
    if (mappings)
        (void)fclose(mappings);
    for (uint32_t i = 0; i < map->count; i++)
        map->regions[i].permanent = readable[i] && map->regions[i].permanent;
}

Memory *guest_ram_update(GuestRam *ram, const Channel *channel, uint32_t cpu)
{
    ram->cpu = cpu;
    ram->memory.read = read_physical;
    uint32_t serial = atomic_load(&channel->ram_serial);
    if (serial == ram->serial || serial % 2)
        return &ram->memory;
    RamMap map = channel->ram;
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&channel->ram_serial) != serial || map.count > RAM_MAP_MAX_REGIONS)
        return &ram->memory;
    check_permanence(&map);
    ram->map = map;
    ram->serial = serial;
    return &ram->memory;
}
