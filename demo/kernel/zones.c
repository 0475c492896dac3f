#include "kernel/zones.h"

/* Adds as many zones of `size` as fit, and returns where they end. */
static uint64_t add_zones(struct zones *zones, uint64_t start, uint64_t end, uint64_t size)
{
    for (; start + size <= end && zones->count < ZONES_MAX; start += size) {
        struct zone *zone = &zones->zone[zones->count++];
        zone->start = start;
        zone->page_count = size / PAGE_SIZE;
        zone->free_count = zone->page_count;
    }
    return start;
}

void zones_init(struct zones *zones, uint64_t start, uint64_t end)
{
    zones->start = start;
    uint64_t remainder = add_zones(zones, start, end, ZONE_LARGE_SIZE);
    zones->large_count = zones->count;
    add_zones(zones, remainder, end, ZONE_SMALL_SIZE);
}

uint64_t zones_take_page(struct zones *zones)
{
    for (size_t i = zones->count; i-- > 0;) {
        struct zone *zone = &zones->zone[i];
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
        if (zone_holds(&zones->zone[i], address))
            return &zones->zone[i];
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
    return index < zones->count ? &zones->zone[index] : NULL;
}

bool zones_return_page(struct zone *zone, uint64_t page)
{
    size_t index = (page - zone->start) / PAGE_SIZE;
    if (!bitmap_get(zone->used, index))
        return false;
    bitmap_clear(zone->used, index);
    zone->free_count++;
    return true;
}
