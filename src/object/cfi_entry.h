// The records of a CFI section.
#pragma once

#include "base/cursor.h"

typedef struct {
    const uint8_t *bytes; // borrowed
    size_t size;
    uint64_t address;
    bool is_eh_frame;
    unsigned word_bytes; // of the file: 4 or 8
    // Linkers move the entries of discarded functions to address 0. Only one that ends here is
    // believed.
    uint64_t end_of_code_at_zero;
} CfiSection;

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
