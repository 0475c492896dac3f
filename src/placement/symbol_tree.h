// The files under the folders of --symbol-dir, known by a sparse sample of their code.
// Threads of its own index them, and a query waits for those. Thread-safe.
#pragma once

#include "arch/arch.h"
#include "object/object_file.h"

typedef struct SymbolTree SymbolTree;

// Returns at once. Fails if one of the folders (a NULL-ended list) cannot be read.
// With an `arch`, files for other CPUs are left out.
SymbolTree *symbol_tree_new(const char *const *folders, const Arch *arch, GError **error);
void symbol_tree_free(SymbolTree *tree);

void symbol_tree_wait(SymbolTree *tree);

// Ends the indexing early; queries then see only some of the files.
void symbol_tree_cancel(SymbolTree *tree);

#define SYMBOL_TREE_MAX_CANDIDATES 8

typedef struct {
    const char *path; // lives as long as the tree, and is the same pointer each time
    uint32_t bytes;   // an estimate of how much of the page equals the file
} CandidateFile;

// Fills in the files that the page may come from, likeliest first, and returns their number.
unsigned symbol_tree_candidates(SymbolTree *tree, const CodePage *page,
                                CandidateFile candidates[SYMBOL_TREE_MAX_CANDIDATES]);

// Appends copies of the paths of files with symbols that have this build id or this base name.
// Either may be NULL.
void symbol_tree_add_debug_files(SymbolTree *tree, const char *build_id, const char *name,
                                 GPtrArray *paths);

// The same search, for image_open_with(). It lives as long as the tree. NULL if the tree is.
const DebugSearch *symbol_tree_debug_search(SymbolTree *tree);
