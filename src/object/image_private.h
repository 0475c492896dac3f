// What the rest of src/image may do with an Image.
#pragma once

#include "object/image.h"
#include "object/map/symbol_map.h"
#include "object/source_frame.h"
#include "object/symbol_table.h"
#include "placement/symbol_tree.h"

// Reads the file's code and symbols, and finds its debug partner. DWARF waits for its first use.
Image *image_open(const char *path, GError **error);
// Looks for the debug partner in `tree` too, which may be NULL.
Image *image_open_with(const char *path, SymbolTree *tree, GError **error);
void image_free(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

// If one is a debug-only file and the other the code that it was split from, opens the two as a new
// image. Else NULL.
Image *image_join(const Image *one, const Image *other);

// False for a text map, and for a debug-only file alone: their CodeRanges have no bytes.
bool image_has_code(const Image *image);
// NULL unless the file is a text map.
const SymbolMap *image_symbol_map(const Image *image);

// The first page that the file asks to have loaded.
uint64_t image_base(const Image *image);
const CodeMap *image_code_map(const Image *image);
const SymbolTable *image_symbols(const Image *image);

// The label that holds `address` in a section that is not executable, or NULL. The file does not
// say whether it is code, so it is in neither of the two above.
const Symbol *image_unmarked_label(const Image *image, uint64_t address);
// Whether `address` is in a section that is writable, or is named as data.
bool image_is_in_data(const Image *image, uint64_t address);
// For an address that is known to be code: these look among such labels too.
const Symbol *image_find_symbol(const Image *image, uint64_t address);
const CodeRange *image_find_code(const Image *image, uint64_t address);

// Every name that the symbol table has for the function that holds `address`, demangled, in a
// NULL-ended list that lives as long as the image. NULL if no symbol is there.
const char *const *image_symbol_names(Image *image, uint64_t address);

// A new array of ElfSymbols, with the aliases that the table leaves out.
GArray *image_all_symbols(const Image *image);

bool image_has_dwarf(const Image *image);
bool image_is_linux_module(const Image *image);

// The build id, or else a digest of the code.
const char *image_fingerprint(const Image *image);

// Fills in the inline chain, innermost first, and returns its depth: 0 if no symbol is there.
uint32_t image_name(Image *image, uint64_t address, uint64_t *function_start,
                    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH]);

// The real function of that chain, or NULL. This too may read a unit of DWARF.
const char *image_function_name(Image *image, uint64_t address);

// An array of uint64_t; see dwarf_reader_find_inlined().
GArray *image_find_inlined(Image *image, const char *name, bool whole);

typedef struct {
    uint64_t address;
    char kind; // from here on: 'a' for Arm code, 't' for Thumb, 'x' for A64, 'd' for data
} EncodingMark;

// An ascending array of EncodingMark, from the mapping symbols of a file for Arm; else empty.
GArray *image_encoding_marks(Image *image);

// Appends a sentence for each reason why names or lines are missing.
void image_add_warnings(Image *image, GPtrArray *warnings);
