// Reads a text map as an ObjectFile: symbols, and the extent of the code that they imply, with no
// code bytes and no sections.
#pragma once

#include "object/object_file.h"

typedef struct {
    ObjectFile object;
    char *path;
    GArray *symbols;   // RawSymbols, ascending
    GArray *text;      // CodeRanges without bytes, ascending and disjoint
    char *fingerprint; // the same however the map was saved
    GStringChunk *names;
} SymbolMap;

// Takes any bytes; `path` is for messages. Fails with ERROR_UNAVAILABLE if they are no map at all.
SymbolMap *symbol_map_parse(const uint8_t *bytes, size_t size, const char *path, GError **error);

void symbol_map_free(SymbolMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolMap, symbol_map_free)

extern const ObjectFormat map_format;
