/* A range of physical memory, cut into zones of 16 MiB and, for the remainder, of 1 MiB. */
#pragma once

#include "kernel/bitmap.h"
#include "kernel/page.h"

#define ZONE_LARGE_SIZE (16UL << 20)
#define ZONE_SMALL_SIZE (1UL << 20)
#define ZONES_MAX 272 /* Enough for anything up to 4 GiB. */

struct zone {
    uint64_t start;
    uint32_t page_count;
    uint32_t free_count;
    uint64_t used[BITMAP_WORDS(ZONE_LARGE_SIZE / PAGE_SIZE)];
};

struct zones {
    uint64_t start;
    size_t large_count;
    size_t count;
    struct zone zone[ZONES_MAX];
};

/* `zones` must be zeroed, and `start` page-aligned and not 0. A last part under 1 MiB is unused. */
void zones_init(struct zones *zones, uint64_t start, uint64_t end);

/* Returns a page from the highest zone that has one, which spares low memory for DMA; or 0. */
uint64_t zones_take_page(struct zones *zones);

/* Slow and fast: each returns the zone that holds `address`, or NULL. */
struct zone *zones_find_by_scan(struct zones *zones, uint64_t address);
struct zone *zones_find_by_arithmetic(struct zones *zones, uint64_t address);

/* Frees a page of this zone. Returns false if it was free already. */
bool zones_return_page(struct zone *zone, uint64_t page);
