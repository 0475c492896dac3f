// One compilation unit's functions and lines, indexed once. For the DWARF reader's own use.
#pragma once

#include "object/dwarf/address_ranges.h"
#include "object/dwarf/line_files.h"
#include "object/source_frame.h"
#include "object/symbol_table.h"

// What the units of one file share.
typedef struct {
    const CodeMap *code;
    const SymbolTable *symbols;
    bool is_linked;
    LineSections line_sections;
    GStringChunk *strings; // holds every string handed out
} DwarfContext;

typedef struct DwarfUnit DwarfUnit;

DwarfUnit *dwarf_unit_new(Dwarf_Die *entry, const DwarfContext *context);
void dwarf_unit_free(DwarfUnit *unit);

// The entry that holds a unit's functions. With split DWARF that is in a .dwo file, and the lines
// stay with the skeleton.
Dwarf_Die dwarf_unit_body(Dwarf_Die *entry);

// If this is the skeleton of a split unit that cannot be found, the name of its .dwo; else NULL.
const char *dwarf_unit_missing_file(Dwarf_Die *entry);

// As dwarf_reader_lookup(). `unit_range` is the one of the unit's ranges that holds `address`.
uint32_t dwarf_unit_lookup(DwarfUnit *unit, uint64_t address, const AddressRange *unit_range,
                           SourceFrame frames[IMAGE_MAX_INLINE_DEPTH]);

// As dwarf_reader_list_lines().
void dwarf_unit_list_lines(const DwarfUnit *unit, GArray *addresses);
