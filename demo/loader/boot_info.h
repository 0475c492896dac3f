/* What the loader hands to the kernel. The layout is the same in 32- and 64-bit code. */
#pragma once

#include <stdint.h>

#define KERNEL_BASE 0x2000200000ULL

/* The first 4 GiB of physical memory appear here. The last of them holds devices, uncached. */
#define DIRECT_MAP_BASE 0xffff800000000000ULL

struct boot_info {
    uint64_t free_start; /* Physical memory that nothing uses yet. */
    uint64_t free_end;
    char arguments[256]; /* QEMU's -append. */
};
