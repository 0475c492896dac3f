// QEMU's -icount, under which the guest's clock follows its instructions.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool on;
    uint32_t instruction_ns; // 0 where QEMU keeps changing it, as with shift=auto
    bool sleeps;             // a halted guest's clock runs at the host's pace; else it jumps ahead
} Icount;

// From QEMU's command line, which may be NULL.
Icount icount_of(char **arguments);
