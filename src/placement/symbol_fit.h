// Weighs how a page's shape fits a table of symbols, and suggests offsets at which it might.
#pragma once

#include "object/page_shape.h"
#include "object/symbol_table.h"

typedef struct {
    bool in_text;
    bool contradicts; // too much of the page is at odds with the symbols
    double evidence;  // the log of how much likelier the fit is by truth than by chance
} SymbolFit;

typedef struct SymbolFitter SymbolFitter;

// Both are borrowed.
SymbolFitter *symbol_fitter_new(const CodeMap *code, const SymbolTable *symbols);
void symbol_fitter_free(SymbolFitter *fitter);

// `offset` is the running address minus the file's.
SymbolFit symbol_fitter_weigh(const SymbolFitter *fitter, const PageShape *shape, uint64_t offset);

#define SYMBOL_FIT_SUGGESTIONS 8

// Returns how many offsets it gave. Looking beyond whole pages costs some hundred times as much.
unsigned symbol_fitter_suggest(const SymbolFitter *fitter, const PageShape *shape, bool whole_pages,
                               uint64_t offsets[SYMBOL_FIT_SUGGESTIONS]);
