// The order of RawRegisters on x86.
#pragma once

enum {
    RAW_IP,
    RAW_FLAGS,
    RAW_CS,
    RAW_SS,
    RAW_CR0,
    RAW_CR3,
    RAW_CR4,
    RAW_EFER,
    RAW_CS_BASE,
    RAW_CS_FLAGS,
    RAW_SS_BASE,
    RAW_FS_BASE,
    RAW_GS_BASE,
    RAW_SWAPPED_GS_BASE, // the one that `swapgs` would bring in
    RAW_HALTED,
    RAW_GENERAL,
    RAW_COUNT = RAW_GENERAL + 16,
};

// In RAW_CS_FLAGS, as in a segment descriptor's upper word.
#define SEGMENT_64_BIT (1U << 21)
#define SEGMENT_32_BIT (1U << 22)
