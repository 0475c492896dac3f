#include "base/ram_map.h"

#include <stddef.h>
#include <string.h>

const RamRegion *ram_map_find(const RamMap *map, uint32_t cpu, uint64_t address, uint64_t size)
{
    for (uint32_t i = 0; i < map->count && i < RAM_MAP_MAX_REGIONS; i++) {
        const RamRegion *region = &map->regions[i];
        uint64_t offset = address - region->start;
        if (offset < region->size && size <= region->size - offset &&
            !(region->hidden_from & ram_map_cpu_bit(cpu)))
            return region;
    }
    return NULL;
}

static bool continues(const RamRegion *last, const RamRegion *next)
{
    return last->start + last->size == next->start && last->host &&
           last->host + last->size == next->host && last->permanent == next->permanent &&
           last->off_bus == next->off_bus && last->hidden_from == next->hidden_from;
}

void ram_map_add(RamMap *map, RamRegion region)
{
    if (map->count > 0 && continues(&map->regions[map->count - 1], &region)) {
        map->regions[map->count - 1].size += region.size;
        return;
    }
    if (map->count == RAM_MAP_MAX_REGIONS) {
        map->left_out++;
        uint32_t smallest = 0;
        for (uint32_t i = 1; i < map->count; i++) {
            if (map->regions[i].size < map->regions[smallest].size)
                smallest = i;
        }
        if (map->regions[smallest].size >= region.size)
            return;
        map->count--;
        memmove(&map->regions[smallest], &map->regions[smallest + 1],
                (map->count - smallest) * sizeof region);
    }
    map->regions[map->count++] = region;
}
