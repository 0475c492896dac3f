// The unwind tables of one file, indexed. Immutable once read.
#pragma once

#include "object/image.h"
#include "unwind/tables/cfi.h"
#include "unwind/tables/orc.h"

typedef struct {
    CfiTable *eh_frame; // each is NULL if the file has none
    CfiTable *debug_frame;
    OrcTable *orc;
    GError *orc_refusal; // why the file's ORC is not used, or NULL
} Tables;

// The image must outlive them.
void tables_read_cfi(Tables *tables, Image *image);
void tables_read_orc(Tables *tables, Image *image);
void tables_clear(Tables *tables);

Rule tables_cfi_rule(const Tables *tables, Isa isa, uint64_t address);
