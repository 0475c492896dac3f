/* The allocator of physical pages. */
#pragma once

#include <stddef.h>

#include "kernel/spinlock.h"
#include "loader/boot_info.h"

/* Guards physical pages, page tables and regions. Each layer takes it for itself. */
extern struct spinlock physical_memory_lock;

/* Returns the number of zones. */
size_t physical_init(uint64_t start, uint64_t end, bool find_by_arithmetic);

/* Returns a zeroed page. Running out ends the machine. */
uint64_t physical_allocate_page(void);
void physical_free_page(uint64_t page);

static inline void *physical_pointer(uint64_t address)
{
    return (void *)(DIRECT_MAP_BASE + address);
}
