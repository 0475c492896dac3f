// Assemblers put every label into the symbol table, with neither type nor size. This tells the
// labels that begin a function from those inside one, and from those that mark a boundary.
#pragma once

#include "object/code_map.h"

// $a, $d, $t and $x are mapping symbols: code changes its encoding there. Returns the letter, or 0
// for another symbol.
char symbol_mapping_kind(const char *name);

// Whether the name is spelt as a label's that belongs to another: f.loop, .loop or ..@3.loop.
bool label_is_dotted(const char *name);

// Whether the name is spelt as the end of what lies before it: copy_end, end_of_copy or _etext.
bool label_marks_end(const char *name);

// Whether the name is spelt as a linker script's for the start of a section: __text_start, _stext.
bool label_marks_section(const char *name);

// `symbols` is an ascending array of RawSymbols in `code`, in which the first at each address
// stands for the others. This removes those that lie inside the function of an earlier label, and
// the mapping symbols. A subroutine that bears another function's name, as f.helper does, stays,
// and its address is mapped to that function's in `origins`; see clone_find_origins().
void assembly_labels_drop_inner(GArray *symbols, const CodeMap *code, GHashTable *origins);
