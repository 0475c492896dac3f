// x86, from real mode to long mode.
#pragma once

#include "arch/arch.h"

extern const Arch arch_x86_64;

// Mmu.format.
enum {
    X86_PAGING_32,
    X86_PAGING_32_PSE,
    X86_PAGING_PAE,
    X86_PAGING_4_LEVEL,
    X86_PAGING_5_LEVEL,
};

bool x86_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);
