/* Pages, and the format of x86-64's four levels of page tables. */
#pragma once

#include <stdint.h>

#define PAGE_SIZE 4096UL
#define PAGE_TABLE_ENTRIES 512

#define PAGE_PRESENT 0x01
#define PAGE_WRITABLE 0x02
#define PAGE_USER 0x04
#define PAGE_UNCACHED 0x18
#define PAGE_LARGE 0x80
#define PAGE_ADDRESS_MASK 0x000ffffffffff000ULL

static inline uint64_t page_round_down(uint64_t address)
{
    return address - address % PAGE_SIZE;
}

static inline uint64_t page_round_up(uint64_t address)
{
    return page_round_down(address + PAGE_SIZE - 1);
}

/* Level 4 is the root, and level 1 maps pages. */
static inline unsigned page_table_index(uint64_t address, int level)
{
    return (address >> (3 + 9 * level)) % PAGE_TABLE_ENTRIES;
}
