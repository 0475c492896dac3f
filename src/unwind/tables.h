// The unwind tables of one file, indexed. Immutable once read.
#pragma once

#include "image/image.h"
#include "unwind/cfi.h"

typedef struct {
    CfiTable *eh_frame; // each is NULL if the file has none
    CfiTable *debug_frame;
} Tables;

// The image must outlive them.
void tables_read_cfi(Tables *tables, Image *image);
void tables_clear(Tables *tables);

Rule tables_cfi_rule(const Tables *tables, Isa isa, uint64_t address);
