// The unwind tables of one file, indexed. Immutable once read.
#pragma once

#include "object/image.h"
#include "unwind/tables/cfi.h"
#include "unwind/tables/rule_hooks.h"

typedef struct {
    CfiTable *eh_frame; // each is NULL if the file has none
    CfiTable *debug_frame;
    OrcTable *orc;
    const OrcReader *orc_reader;
    GError *orc_refusal; // why the file's ORC is not used, or NULL
} Tables;

// The image must outlive them.
void tables_read_cfi(Tables *tables, Image *image);
void tables_read_orc(Tables *tables, Image *image);
void tables_clear(Tables *tables);

Rule tables_cfi_rule(const Tables *tables, Isa isa, uint64_t address);

// As OrcReader.rule. There must be an ORC table.
Rule tables_orc_rule(const Tables *tables, uint64_t address, bool is_no_thunk);

// As in RuleHooks, for the file's own CPU.
bool tables_have_body_table(Image *image);
bool tables_have_body_rule(Image *image, uint64_t address);
