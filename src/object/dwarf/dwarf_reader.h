// Lines and inline chains from a file's DWARF. It reads nothing until asked, and then only the
// units that are hit. Not thread-safe.
#pragma once

#include "object/source_frame.h"
#include "object/symbol_table.h"
#include "object/types.h"

typedef struct DwarfReader DwarfReader;

// The file that holds the DWARF. libdw reads it through `fd`, and knows only ELF.
typedef struct {
    int fd;
    bool is_linked;
    size_t section_count;
    void *file; // for the functions
    // Whether the file was written to since it was opened.
    bool (*changed)(void *file);
    // The number of the section of that name if it has contents, else 0.
    size_t (*find_section)(void *file, const char *name);
    // A section's contents if they must be decompressed or relocated first, else NULL.
    const uint8_t *(*prepare_section)(void *file, size_t number, size_t *size);
} DwarfSource;

// The source's file and the other arguments must outlive the reader.
DwarfReader *dwarf_reader_new(DwarfSource source, const CodeMap *code, const SymbolTable *symbols);
void dwarf_reader_free(DwarfReader *reader);

// Fills in the chain, innermost first, and returns its depth: 0 if DWARF says nothing there.
// The last frame's function is NULL unless it is to replace the symbol's name. Strings live as long
// as the reader.
uint32_t dwarf_reader_lookup(DwarfReader *reader, uint64_t address,
                             SourceFrame frames[IMAGE_MAX_INLINE_DEPTH]);

// Looks these addresses up on all cores, and keeps the answers until the next call.
void dwarf_reader_prepare(DwarfReader *reader, const uint64_t *addresses, size_t count);

// Appends an address in each inlined copy of the functions that are called `name`, without its
// scopes; or, unless `whole`, whose name holds it. This may read every unit.
void dwarf_reader_find_inlined(DwarfReader *reader, const char *name, bool whole,
                               GArray *addresses);

// Appends each address at which the source line may change, in no order. This reads every unit.
void dwarf_reader_list_lines(DwarfReader *reader, GArray *addresses);

// Calls `visit` and returns true, unless the DWARF has no types.
bool dwarf_reader_visit_types(DwarfReader *reader, TypeVisitor visit, void *context);

// The name of a .dwo file that is needed and cannot be found, or NULL. The caller frees it.
// It tries the units that were read so far, and a sample of the others.
char *dwarf_reader_missing_file(DwarfReader *reader);

// Whether the file was found overwritten. The reader then answers nothing more.
bool dwarf_reader_lost_file(const DwarfReader *reader);
