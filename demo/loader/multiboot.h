/* What a multiboot (version 1) boot loader, here QEMU itself, says about the machine. */
#pragma once

#include <stdint.h>

#define MULTIBOOT_MEMORY_USABLE 1

struct multiboot_info {
    uint32_t flags, lower_memory, upper_memory, boot_device;
    uint32_t command_line;
    uint32_t module_count, modules;
    uint32_t symbols[4];
    uint32_t memory_map_size, memory_map;
};

struct multiboot_module {
    uint32_t start, end, name, reserved;
};

struct __attribute__((packed)) multiboot_memory {
    uint32_t size; /* Of the rest of this entry. */
    uint64_t start, length;
    uint32_t type;
};
