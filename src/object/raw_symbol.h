// A symbol as a file lists it, before symbol_table_build() chooses among them.
#pragma once

#include <elf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// Every format states the type and the binding in ELF's numbers.
typedef struct {
    const char *name; // lives as long as the file
    uint64_t address; // without a bit that selects the instruction set
    uint64_t size;
    uint32_t index;       // in its table
    uint32_t source_file; // equal for the local symbols of one object file; 0 if unknown
    uint8_t type;         // STT_FUNC and so on
    uint8_t binding;      // STB_GLOBAL and so on
} RawSymbol;
