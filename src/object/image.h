// A file of code that may have run, in any format: see object_file.h.
// Addresses here are the file's own. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/error.h"
#include "base/sample.h"
#include "object/object_file.h"

typedef struct Image Image;

// Reads the file's code and symbols, and finds its separate debug file. Debug information is read
// on first use.
Image *image_open(const char *path, GError **error);
// Asks `search`, which may be NULL, for the debug file too.
Image *image_open_with(const char *path, const DebugSearch *search, GError **error);
void image_free(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

// Whether the file begins as a linked program or library does. It reads a few bytes.
bool image_file_is_linked(const char *path);

// Reads only a file's headers. NULL if no format can.
ObjectOutline *image_outline_open(const char *path);
void image_outline_free(ObjectOutline *outline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ObjectOutline, image_outline_free)

// If one is a debug-only file and the other the code that it was split from, opens the two as a new
// image. Else NULL.
Image *image_join(const Image *one, const Image *other);

// If the file is stripped and has a build id, asks debuginfod for its debug file, which may take
// long: see debuginfod_fetch(). From then on that gives the names and lines, though nothing else
// changes. Returns whether it came. Call it at most once.
bool image_fetch_debug_file(Image *image, const atomic_bool *cancelled);
// The file joined with that debug file, once it has come; else the image itself, which may be NULL.
Image *image_with_names(Image *image);

const char *image_path(const Image *image);

// The ELF machine, and 4 or 8 for its class; 0 where the file does not say.
unsigned image_machine(const Image *image);
unsigned image_word_bytes(const Image *image);

// Whether it is an object that is not linked, such as a module. Its code is not relocated.
bool image_is_object(const Image *image);

// The extent of the function that holds `address`. An assembly function includes its inner labels.
// A piece that stands apart, such as f.cold or a subroutine f.helper, has an extent of its own.
bool image_function_range(Image *image, uint64_t address, uint64_t *start, uint64_t *end);

// Whether `address` is in the function that holds the file's entry point.
bool image_is_entry_function(Image *image, uint64_t address);

// Speeds up naming these addresses, by reading their DWARF on all cores.
void image_prepare_names(Image *image, const uint64_t *addresses, size_t count);

// The file's executable bytes from `address` to the end of their section, or NULL.
// They live as long as the image.
const uint8_t *image_code(Image *image, uint64_t address, size_t *size);

// Likewise, for the first such bytes at or above *address, which is moved up to them.
const uint8_t *image_next_code(Image *image, uint64_t *address, size_t *size);

// A section's contents, decompressed, from the file or its debug partner; NULL if there is none.
// They live as long as the image.
const uint8_t *image_section(Image *image, const char *name, uint64_t *address, size_t *size);

// False for a text map, and for a debug-only file alone: their CodeRanges have no bytes.
bool image_has_code(const Image *image);
// False for a format that has nothing for image_section() to find.
bool image_has_sections(const Image *image);

// The extent of the code, without that of any modules that the file lists too.
void image_core_range(const Image *image, uint64_t *start, uint64_t *end);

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

// The symbol, or else a function without a name that the unwind tables or the code show; NULL if
// there is neither. The first call for such code may decode the whole file, so sampling avoids it.
const Symbol *image_find_function(Image *image, uint64_t address);

// Every name that the symbol table has for the function that holds `address`, demangled, in a
// NULL-ended list that lives as long as the image. NULL if no symbol is there.
const char *const *image_symbol_names(Image *image, uint64_t address);

// A new array of RawSymbols, with the aliases that the table leaves out.
GArray *image_all_symbols(const Image *image);

// Whether it has debug information, of whichever kind its format uses.
bool image_has_dwarf(const Image *image);
bool image_is_linux_module(const Image *image);

// The build id, or else a digest of the code.
const char *image_fingerprint(const Image *image);

// Fills in the inline chain, innermost first, and returns its depth: 0 if image_find_function()
// finds none. A function without a symbol gets a synthetic_name().
uint32_t image_name(Image *image, uint64_t address, uint64_t *function_start,
                    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH]);

// The real function of that chain, or NULL. This too may read a unit of DWARF.
const char *image_function_name(Image *image, uint64_t address);

// An array of uint64_t; see dwarf_reader_find_inlined().
GArray *image_find_inlined(Image *image, const char *name, bool whole);

// An array of uint64_t; see dwarf_reader_list_lines().
GArray *image_list_lines(Image *image);

// Shows `visit` the file's types, from DWARF or else BTF. It must not ask the image for names.
void image_visit_types(Image *image, TypeVisitor visit, void *context);

typedef struct {
    uint64_t address; // first, to be sorted by
    char kind;        // from here on: the letter of the mapping symbol, such as 'd' for data
} EncodingMark;

// An ascending array of EncodingMark, from the mapping symbols. Empty for most CPUs.
GArray *image_encoding_marks(Image *image);

// Appends a sentence for each reason why names or lines are missing.
void image_add_warnings(Image *image, GPtrArray *warnings);
// Likewise for image_fetch_debug_file(). A sentence that is there already is not repeated.
void image_add_fetch_warnings(const Image *image, GPtrArray *warnings);

// For the readers of tables that belong to one format.
ObjectFile *image_file(const Image *image);
