// The file names in a line program's header. For the DWARF reader's own use.
//
// libdw gives them only after it has run the whole program and stored every row, which takes
// more time and memory than all the rest of naming.
#pragma once

#include <glib.h>

#include "base/cursor.h"

typedef struct {
    Cursor lines;        // .debug_line
    Cursor line_strings; // .debug_line_str
    Cursor strings;      // .debug_str
} LineSections;

// The strings lie in the sections.
typedef struct {
    const char *folder; // NULL for the build folder
    const char *name;   // NULL if unknown
} LineFile;

// An array of LineFile, indexed as the program and DW_AT_call_file do. `tables` is the header
// from the end of the operand counts. A damaged one yields the files before the damage.
GArray *line_files_read(Cursor tables, unsigned version, unsigned offset_bytes,
                        const LineSections *sections);
