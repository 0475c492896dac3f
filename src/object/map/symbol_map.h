// A text map's symbols, and the extent of the code that they imply. Immutable once made.
#pragma once

#include "base/error.h"
#include "object/symbol_table.h"

typedef struct {
    GArray *symbols; // RawSymbols, ascending
    GArray *text;    // CodeRanges without bytes, ascending and disjoint
    // The text that is not a module's lies in here.
    uint64_t core_start;
    uint64_t core_end;
    char *fingerprint; // the same however the map was saved
    GStringChunk *names;
} SymbolMap;

// Takes any bytes; `path` is for messages. Fails with ERROR_UNAVAILABLE if they are no map at all.
SymbolMap *symbol_map_parse(const uint8_t *bytes, size_t size, const char *path, GError **error);

// Sets *map to NULL, and succeeds, if the file cannot be read or is of another kind.
bool symbol_map_open(const char *path, SymbolMap **map, GError **error);

void symbol_map_free(SymbolMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolMap, symbol_map_free)

// Fills in both, which borrow from the map.
void symbol_map_build(const SymbolMap *map, CodeMap *code, SymbolTable *symbols);
