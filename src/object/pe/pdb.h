// Reads a PDB through LLVM's tools. Not thread-safe.
#pragma once

#include "object/pe/pe_file.h"
#include "object/source_frame.h"

typedef struct Pdb Pdb;

// Both files' bytes are borrowed, as is `pe`. It fails with ERROR_USAGE if the PDB is another
// build's. The error is a clause.
Pdb *pdb_open(const char *path, const PeFile *pe, GBytes *pe_bytes, GError **error);
void pdb_free(Pdb *pdb);

// Appends RawSymbols.
void pdb_add_symbols(const Pdb *pdb, GArray *symbols);

// As dwarf_reader_lookup() and dwarf_reader_list_lines().
uint32_t pdb_find_frames(Pdb *pdb, uint64_t address, SourceFrame *frames);
void pdb_list_lines(Pdb *pdb, GArray *addresses);

// Why lines are missing, or NULL.
const char *pdb_problem(const Pdb *pdb);

// For the tests: the two parsers of the tools' output.
GArray *pdb_parse_symbols(const PeFile *pe, char *text);
uint32_t pdb_parse_frames(const char *json, GStringChunk *strings, SourceFrame *frames);
