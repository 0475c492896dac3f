#include "kernel/physical.h"

#include "kernel/power.h"
#include "kernel/zones.h"

struct spinlock physical_memory_lock;

static struct zones zones;
static bool use_arithmetic;

size_t physical_init(uint64_t start, uint64_t end, bool find_by_arithmetic)
{
    zones_init(&zones, physical_pointer(start), start, end);
    use_arithmetic = find_by_arithmetic;
    return zones.count;
}

static void zero_page(uint64_t *words)
{
#pragma clang loop unroll_count(32)
    for (size_t i = 0; i < PAGE_SIZE / sizeof *words; i++)
        words[i] = 0;
}

uint64_t physical_allocate_page(void)
{
    spinlock_lock(&physical_memory_lock);
    uint64_t page = zones_take_page(&zones);
    spinlock_unlock(&physical_memory_lock);

    if (page == 0)
        power_fail("demo: out of memory; raise QEMU's -m");
    zero_page(physical_pointer(page));
    return page;
}

void physical_free_page(uint64_t page)
{
    spinlock_lock(&physical_memory_lock);
    struct zone *zone =
        use_arithmetic ? zones_find_by_arithmetic(&zones, page) : zones_find_by_scan(&zones, page);
    if (zone == NULL || !zones_return_page(&zones, zone, page))
        power_fail("demo: page 0x%lx was freed but not in use", page);
    spinlock_unlock(&physical_memory_lock);
}
