/* Up to 4 GiB of physical memory, cut into zones of 16 MiB and, for the remainder, of 1 MiB. */
#pragma once

#include "kernel/bitmap.h"
#include "kernel/page.h"

#define ZONE_LARGE_SIZE (16UL << 20)
#define ZONE_SMALL_SIZE (1UL << 20)
#define ZONES_MAX (256 + 15)

/* Each zone keeps this in its own first page. */
struct zone {
    uint64_t start;
    uint32_t index;
    uint32_t page_count;
    uint32_t free_count;
    uint64_t used[BITMAP_WORDS(ZONE_LARGE_SIZE / PAGE_SIZE)];
};

struct zones {
    uint64_t start;
    size_t large_count;
    size_t count;
    size_t full_from; /* The zones from this index on have no free page. */
    struct zone *zone[ZONES_MAX];
};

/* `start` is page-aligned, and mapped at `memory`. A last part under 1 MiB stays unused. */
void zones_init(struct zones *zones, void *memory, uint64_t start, uint64_t end);

/* Returns a page from the highest zone that has one, which spares low memory for DMA; or 0. */
uint64_t zones_take_page(struct zones *zones);

/* Slow and fast: each returns the zone that holds `address`, or NULL. */
struct zone *zones_find_by_scan(struct zones *zones, uint64_t address);
struct zone *zones_find_by_arithmetic(struct zones *zones, uint64_t address);

/* Frees a page of this zone. Returns false if it was free already. */
bool zones_return_page(struct zones *zones, struct zone *zone, uint64_t page);
