// The records of a CFI section. For the CFI reader's own use.
#pragma once

#include "base/cursor.h"
#include "unwind/tables/cfi.h"

// An FDE, with what its CIE says.
typedef struct {
    const CfiSection *section;
    uint64_t start;
    uint64_t end;
    uint64_t code_factor;
    int64_t data_factor;
    uint64_t return_column;
    unsigned address_bytes;
    uint8_t address_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    Cursor common_program;
    Cursor program;
} CfiEntry;

// Steps over one record. False unless that is a sound FDE.
bool cfi_entry_read(const CfiSection *section, Cursor *records, CfiEntry *entry);

// A code address as the entry encodes them. `in` must lie within the section.
uint64_t cfi_entry_address(const CfiEntry *entry, Cursor *in);
