// What an instruction has to do with QEMU's global lock, under TCG.
#pragma once

#include "arch/isa.h"

typedef enum {
    LOCK_UNUSED,
    LOCK_TAKEN,      // port I/O, or a register of a timer or an interrupt controller
    LOCK_IF_NOT_RAM, // a plain load or store off the stack, which may reach a device or fault
    LOCK_ENDS_BLOCK, // needs no lock, but QEMU may end a translated block with it
} LockUse;

// `code` holds one whole instruction, of `length` bytes.
LockUse lock_use(Isa isa, const uint8_t *code, size_t length);
