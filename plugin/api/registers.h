// Reads a vCPU's state. Call it in that vCPU's thread, from a callback that may read registers.
#pragma once

#include <glib.h>

#include "hidden_registers.h"

typedef struct {
    const Arch *arch;  // of this vCPU
    GByteArray *value; // NULL until the handles have been looked up
    uint64_t found;
    void *handles[ARCH_MAX_REGISTERS];
    HiddenRegisters hidden;
} RegisterReader;

bool register_reader_read(RegisterReader *reader, const Arch *arch, CpuState *state);
