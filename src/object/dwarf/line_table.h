// A unit's map from addresses to lines. For the DWARF reader's own use.
//
// libdw merges the sequences of a line program into one sorted list. In a file linked at 0 that
// mixes the rows of discarded functions with those of real code, so the program is run here.
#pragma once

#include "object/code_map.h"
#include "object/dwarf/line_files.h"

typedef struct LineTable LineTable;

// The program at `offset` in .debug_line. A damaged one yields the sequences before the damage.
LineTable *line_table_read(const LineSections *sections, uint64_t offset, const CodeMap *code);
void line_table_free(LineTable *table);

size_t line_table_file_count(const LineTable *table);
const LineFile *line_table_file(const LineTable *table, size_t index);

typedef struct {
    uint64_t address;
    uint32_t file; // an index into the unit's files
    uint32_t line;
} LineRow;

// The row that covers `address`, or NULL. Several sequences may claim address 0; of those, only
// one that ends at `end_of_code_at_zero` is believed. `function_line` is where the function at
// `address` is declared, or 0; it chooses among the sequences of folded functions.
const LineRow *line_table_find(const LineTable *table, uint64_t address,
                               uint64_t end_of_code_at_zero, uint32_t function_line);

// Appends the address of every row, as a uint64_t.
void line_table_list_addresses(const LineTable *table, GArray *addresses);
