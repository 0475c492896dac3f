// Suggests where in a file a page of running code may come from. Immutable once built.
#pragma once

#include "base/sample.h"
#include "object/code_map.h"

#define CODE_WINDOW_BYTES 16

// False for a window that only repeats itself, as padding does.
bool code_window_hash(const uint8_t *window, uint64_t *hash);

typedef struct CodeIndex CodeIndex;

// The map must outlive the index.
CodeIndex *code_index_new(const CodeMap *code);
void code_index_free(CodeIndex *index);

#define CODE_INDEX_MAX_SUGGESTIONS 4

// Fills in offsets (running address minus file address) at which parts of the page equal the file,
// likeliest first, and returns their number. They are only guesses: see page_match().
unsigned code_index_suggest(const CodeIndex *index, const CodePage *page,
                            uint64_t offsets[CODE_INDEX_MAX_SUGGESTIONS]);
