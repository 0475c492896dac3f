#include "guest_ram.h"

#include <string.h>

#include "host/self.h"

static bool read_physical(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const RamView *view = (const RamView *)memory;
    const RamRegion *region = ram_map_find(view->map, view->cpu, address, size);
    if (!region || !region->host)
        return false;
    uint64_t source = region->host + address - region->start;
    // Other RAM may have been unplugged, and a plain load from it would crash QEMU.
    if (!region->permanent)
        return self_read(source, buffer, size);
    memcpy(buffer, (void *)(uintptr_t)source, size);
    return true;
}

typedef struct {
    const RamMap *map;
    bool readable[RAM_MAP_MAX_REGIONS];
} MapCheck;

static void note_mapping(void *context, uint64_t start, uint64_t end)
{
    MapCheck *check = context;
    for (uint32_t i = 0; i < check->map->count; i++) {
        const RamRegion *region = &check->map->regions[i];
        check->readable[i] |=
            region->host >= start && region->host < end && region->size <= end - region->host;
    }
}

void guest_ram_check(RamMap *map)
{
    MapCheck check = {map};
    self_visit_mappings(note_mapping, &check);
    for (uint32_t i = 0; i < map->count; i++)
        map->regions[i].permanent = check.readable[i] && map->regions[i].permanent;
}

RamView guest_ram_view(const RamMap *map, uint32_t cpu)
{
    return (RamView){{read_physical}, map, cpu};
}

Memory *guest_ram_update(GuestRam *ram, const Channel *channel, uint32_t cpu)
{
    ram->view = guest_ram_view(&ram->map, cpu);
    uint32_t serial = atomic_load(&channel->ram_serial);
    if (serial == ram->serial || serial % 2)
        return &ram->view.memory;
    RamMap map = channel->ram;
    // Pairs with the first increment in publish_ram(): if the copy saw any of a newer map, the load
    // below sees a newer serial. The load above pairs with the second increment.
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&channel->ram_serial) != serial || map.count > RAM_MAP_MAX_REGIONS)
        return &ram->view.memory;
    guest_ram_check(&map);
    ram->map = map;
    ram->serial = serial;
    return &ram->view.memory;
}
