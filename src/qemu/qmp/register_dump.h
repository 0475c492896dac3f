// Reads what the monitor prints of registers and memory.
#pragma once

#include "arch/arch.h"

// Reads the next vCPU's part of `info registers -a` and moves *text past it. Registers are found
// by the table's dump keys, wherever they stand. False when no vCPU is left.
bool register_dump_next(const Arch *arch, const char **text, uint32_t *cpu, RawRegisters *raw);

// Reads the output of `x/Ngx` or `xp/Ngx`. False unless it holds `size` bytes, a multiple of 8.
bool register_dump_memory(const char *text, uint8_t *bytes, size_t size);

// The table for a dump: `arch`, or its narrower one if that finds more, as in an M-profile CPU's.
const Arch *register_dump_table(const Arch *arch, const char *text);
