// Which function each byte of code belongs to. Immutable once built.
#pragma once

#include "object/code_map.h"
#include "object/raw_symbol.h"

typedef struct {
    uint64_t start; // of this piece: a function is in several if another is nested in it
    uint64_t end;
    uint64_t function_start;
    uint64_t function_end;
    uint64_t origin;  // for a clone or a subroutine, the start of its function; else function_start
    const char *name; // mangled
} Symbol;

// One more name for the function that starts at this address.
typedef struct {
    uint64_t address;
    const char *name; // mangled
} SymbolAlias;

typedef struct {
    Symbol *symbols; // ascending and disjoint
    size_t count;
    SymbolAlias *aliases; // ascending
    size_t alias_count;
} SymbolTable;

// Chooses among an array of RawSymbols, which it reorders. Their names are borrowed.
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

// The other names of the function that starts at `address`.
const SymbolAlias *symbol_table_aliases(const SymbolTable *table, uint64_t address, size_t *count);
