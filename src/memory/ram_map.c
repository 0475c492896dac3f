#include "memory/ram_map.h"

#include <stddef.h>

const RamRegion *ram_map_find(const RamMap *map, uint64_t address, uint64_t size)
{
    for (uint32_t i = 0; i < map->count && i < RAM_MAP_MAX_REGIONS; i++) {
        const RamRegion *region = &map->regions[i];
        uint64_t offset = address - region->start;
        if (offset < region->size && size <= region->size - offset)
            return region;
    }
    return NULL;
}
