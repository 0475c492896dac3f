// Disassembles bytes with llvm-objdump or objdump. They are given a small file that holds nothing
// but those bytes, so the size and the format of the file that the bytes came from do not matter.
#pragma once

#include "arch/ports.h"
#include "base/error.h"
#include "base/sample.h"

typedef struct {
    uint32_t position; // among the bytes
    char *text;        // fit to print
} DisassembledLine;

typedef struct {
    Isa isa;
    uint64_t address;
    const uint8_t *bytes;
    uint32_t size;
    GArray *lines; // of DisassembledLine, ascending; the result, which the caller frees
} Disassembly;

// Fills in an array of Disassembly pointers, with one run of the tool for each encoding.
bool disassembler_run(const GPtrArray *jobs, GError **error);
