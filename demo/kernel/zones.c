#include "kernel/zones.h"

void zones_init(struct zones *zones, void *memory, uint64_t start, uint64_t end)
{
    *zones = (struct zones){.start = start, .large_count = (end - start) / ZONE_LARGE_SIZE};
    for (uint64_t address = start; address + ZONE_SMALL_SIZE <= end;) {
        uint64_t size = zones->count < zones->large_count ? ZONE_LARGE_SIZE : ZONE_SMALL_SIZE;
        struct zone *zone = (void *)((char *)memory + (address - start));
        *zone = (struct zone){.start = address,
                              .index = zones->count,
                              .page_count = size / PAGE_SIZE,
                              .free_count = size / PAGE_SIZE - 1};
        bitmap_set(zone->used, 0);
        zones->zone[zones->count++] = zone;
        address += size;
    }
    zones->full_from = zones->count;
}

uint64_t zones_take_page(struct zones *zones)
{
    for (; zones->full_from > 0; zones->full_from--) {
        struct zone *zone = zones->zone[zones->full_from - 1];
        if (zone->free_count == 0)
            continue;
        size_t page = bitmap_next_clear(zone->used, zone->page_count, 0);
        bitmap_set(zone->used, page);
        zone->free_count--;
        return zone->start + page * PAGE_SIZE;
    }
    return 0;
}

static bool zone_holds(const struct zone *zone, uint64_t address)
{
    return address >= zone->start && address < zone->start + zone->page_count * PAGE_SIZE;
}

__attribute__((noinline)) struct zone *zones_find_by_scan(struct zones *zones, uint64_t address)
{
    for (size_t i = 0; i < zones->count; i++) {
        if (zone_holds(zones->zone[i], address))
            return zones->zone[i];
    }
    return NULL;
}

__attribute__((noinline)) struct zone *zones_find_by_arithmetic(struct zones *zones,
                                                                uint64_t address)
{
    if (address < zones->start)
        return NULL;
    uint64_t offset = address - zones->start;
    uint64_t large_span = zones->large_count * ZONE_LARGE_SIZE;
    size_t index = offset < large_span
                       ? offset / ZONE_LARGE_SIZE
                       : zones->large_count + (offset - large_span) / ZONE_SMALL_SIZE;
    return index < zones->count ? zones->zone[index] : NULL;
}

bool zones_return_page(struct zones *zones, struct zone *zone, uint64_t page)
{
    size_t index = (page - zone->start) / PAGE_SIZE;
    if (!bitmap_get(zone->used, index))
        return false;
    bitmap_clear(zone->used, index);
    zone->free_count++;
    if (zones->full_from <= zone->index)
        zones->full_from = zone->index + 1;
    return true;
}
