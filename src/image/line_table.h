// A unit's map from addresses to lines. For the DWARF reader's own use.
//
// libdw merges the sequences of a line program into one sorted list. In a file linked at 0 that
// mixes the rows of discarded functions with those of real code, so the program is run here.
#pragma once

#include "image/code_map.h"

typedef struct LineTable LineTable;

// `program` runs from the unit's header to the end of .debug_line. A damaged one yields the
// sequences before the damage.
LineTable *line_table_read(const uint8_t *program, size_t size, const CodeMap *code);
void line_table_free(LineTable *table);

typedef struct {
    uint64_t address;
    uint32_t file; // an index into the unit's files
    uint32_t line;
} LineRow;

// The row that covers `address`, or NULL. Several sequences may claim address 0; of those, only
// one that ends at `end_of_code_at_zero` is believed.
const LineRow *line_table_find(const LineTable *table, uint64_t address,
                               uint64_t end_of_code_at_zero);
