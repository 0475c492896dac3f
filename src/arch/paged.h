// A vCPU's virtual memory, read through its page tables.
#pragma once

#include "arch/arch.h"

#define PAGED_REMEMBERED 8

// It remembers translations, so make a new one for each sample.
typedef struct {
    Memory memory;
    const Arch *arch;
    Mmu mmu;
    Memory *physical;
    struct {
        uint64_t page; // with bit 0 set, so that zero means empty
        uint64_t translated;
    } remembered[PAGED_REMEMBERED];
} PagedMemory;

// Returns &paged->memory.
Memory *paged_memory_init(PagedMemory *paged, const Arch *arch, const Mmu *mmu, Memory *physical);

bool paged_memory_translate(PagedMemory *paged, uint64_t address, uint64_t *translated);
