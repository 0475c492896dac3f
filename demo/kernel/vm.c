#include "kernel/vm.h"

#include "kernel/heap.h"
#include "kernel/page.h"
#include "kernel/paging.h"
#include "kernel/physical.h"
#include "kernel/regions.h"
#include "user/syscall.h"

static struct heap heap;
static struct regions regions;
static bool use_tree;

void vm_init(bool find_in_tree)
{
    use_tree = find_in_tree;
    paging_init();
}

static struct region *find_region(uint64_t address)
{
    return use_tree ? regions_find_in_tree(&regions, address)
                    : regions_find_in_list(&regions, address);
}

static bool add_region(uint64_t start, uint64_t end)
{
    struct region *region = heap_allocate(&heap, sizeof *region);
    if (region == NULL)
        return false;
    region->start = start;
    region->end = end;
    if (regions_add(&regions, region))
        return true;
    heap_free(&heap, region, sizeof *region);
    return false;
}

static void vm_release_region(struct region *region)
{
    for (uint64_t address = region->start; address < region->end; address += PAGE_SIZE) {
        uint64_t page = paging_unmap(address);
        if (page != 0)
            physical_free_page(page);
    }
    /* The lock keeps the freed pages from being reused before this. */
    paging_flush_tlb(region->start, region->end);
    regions_remove(&regions, region);
    heap_free(&heap, region, sizeof *region);
}

bool vm_map(uint64_t start, uint64_t size)
{
    if ((start | size) % PAGE_SIZE != 0 || start < USER_MEMORY_START || start > USER_MEMORY_END ||
        size > USER_MEMORY_END - start)
        return false;

    spinlock_lock(&physical_memory_lock);
    bool added = add_region(start, start + size);
    spinlock_unlock(&physical_memory_lock);
    return added;
}

bool vm_unmap(uint64_t address)
{
    spinlock_lock(&physical_memory_lock);
    struct region *region = find_region(address);
    bool found = region != NULL;
    if (found)
        vm_release_region(region);
    spinlock_unlock(&physical_memory_lock);
    return found;
}

void vm_unmap_all(void)
{
    spinlock_lock(&physical_memory_lock);
    while (regions.first != NULL)
        vm_release_region(regions.first);
    spinlock_unlock(&physical_memory_lock);
}

bool vm_handle_fault(uint64_t address)
{
    spinlock_lock(&physical_memory_lock);
    bool handled = false;
    if (find_region(address) != NULL) {
        uint64_t page = physical_allocate_page();
        handled = paging_map(address, page);
        if (!handled)
            physical_free_page(page);
    }
    spinlock_unlock(&physical_memory_lock);
    return handled;
}
