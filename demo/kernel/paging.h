/* The page tables of the one address space. The caller holds physical_memory_lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Unmaps the loader, and lets ring 3 run the workload's code. */
void paging_init(void);

/* Maps a page that ring 3 may write. Returns false if `address` is mapped already. */
bool paging_map(uint64_t address, uint64_t page);

/* Returns the page that was mapped at `address`, or 0. The TLB may still hold it. */
uint64_t paging_unmap(uint64_t address);

void paging_flush_tlb(uint64_t start, uint64_t end);
