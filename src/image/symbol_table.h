// Which function each byte of code belongs to. Immutable once built.
#pragma once

#include "image/code_map.h"

typedef struct {
    uint64_t start; // of this piece: a function is in several if another is nested in it
    uint64_t end;
    uint64_t function_start;
    uint64_t function_end;
    uint64_t origin;  // for a compiler clone, the start of its original; else function_start
    const char *name; // mangled
} Symbol;

typedef struct {
    Symbol *symbols; // ascending and disjoint
    size_t count;
} SymbolTable;

// $a, $d, $t and $x mark where ARM and RISC-V code changes its encoding.
bool symbol_is_mapping(const char *name);

// Chooses among an array of ElfSymbols, which it reorders. Their names are borrowed.
void symbol_table_build(SymbolTable *table, GArray *candidates, const CodeMap *code);
void symbol_table_clear(SymbolTable *table);

// The index of the first symbol that ends above `address`; `count` if there is none.
static inline size_t symbol_table_next(const SymbolTable *table, uint64_t address)
{
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table->symbols[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The symbol that holds `address`, or NULL.
const Symbol *symbol_table_find(const SymbolTable *table, uint64_t address);
