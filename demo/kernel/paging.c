#include "kernel/paging.h"

#include "kernel/page.h"
#include "kernel/physical.h"

extern const char user_pages_start[], user_pages_end[]; /* From kernel.ld. */

static uint64_t *root;

/* Returns the entry for `address` at `level`, adding the tables above it that are missing. */
static uint64_t *find_entry(uint64_t address, int level)
{
    uint64_t *entry = &root[page_table_index(address, 4)];
    for (int below = 3; below >= level; below--) {
        if (!(*entry & PAGE_PRESENT))
            *entry = physical_allocate_page() | PAGE_PRESENT | PAGE_WRITABLE | PAGE_USER;
        uint64_t *table = physical_pointer(*entry & PAGE_ADDRESS_MASK);
        entry = &table[page_table_index(address, below)];
    }
    return entry;
}

void paging_init(void)
{
    uint64_t cr3;
    __asm__ volatile("mov %%cr3, %0" : "=r"(cr3));
    root = physical_pointer(cr3 & PAGE_ADDRESS_MASK);

    *find_entry(0, 3) = 0;
    for (const char *page = user_pages_start; page < user_pages_end; page += PAGE_SIZE) {
        for (int level = 1; level <= 4; level++)
            *find_entry((uintptr_t)page, level) |= PAGE_USER;
    }
    __asm__ volatile("mov %0, %%cr3" : : "r"(cr3) : "memory");
}

bool paging_map(uint64_t address, uint64_t page)
{
    uint64_t *entry = find_entry(address, 1);
    if (*entry & PAGE_PRESENT)
        return false;
    *entry = page | PAGE_PRESENT | PAGE_WRITABLE | PAGE_USER;
    return true;
}

uint64_t paging_unmap(uint64_t address)
{
    uint64_t *entry = find_entry(address, 1);
    uint64_t page = *entry & PAGE_ADDRESS_MASK;
    *entry = 0;
    return page;
}

void paging_flush_tlb(uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end; address += PAGE_SIZE)
        __asm__ volatile("invlpg (%0)" : : "r"(address) : "memory");
}
