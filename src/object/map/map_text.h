// Reads the lines of a text map: System.map, /proc/kallsyms, or what nm prints. Pure.
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    const char *name;
    uint64_t address;
    uint64_t size; // 0 if not stated
    char type;     // nm's letter
    bool in_module;
} MapLine;

// Returns an array of MapLines, whose names it keeps in `names`. Other lines are passed over, so
// any bytes may be given.
GArray *map_text_parse(const uint8_t *bytes, size_t size, GStringChunk *names);
