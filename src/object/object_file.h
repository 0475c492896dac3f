// The interface through which files of every format are read. Image is built on it.
//
// To add a format, make a folder under src/object that defines an ObjectFormat, and give that a row
// in formats[] in image.c. Nothing else asks which format a file has. In order of use:
//   1. open, free and symbols give function names. A file with code bytes is then placed by those,
//      and one without by its symbols.
//   2. The four for debug information give lines and inlined calls.
//   3. section gives the unwinder its tables.
//   4. The last four let --symbol-dir, and the search for a file that was meant, find such files.
// map/ is the smallest example, and elf/elf_format.c has everything.
#pragma once

#include "base/error.h"
#include "object/source_frame.h"
#include "object/symbol_table.h"
#include "object/types.h"

#define OBJECT_NO_ENTRY UINT64_MAX

typedef struct ObjectFormat ObjectFormat;

// What every format tells of a file as it opens it. A format's own struct begins with this.
typedef struct ObjectFile {
    const ObjectFormat *format;
    const char *path;
    const char *build_id; // what tells this build from others; if NULL, a digest of the code does
    CodeMap code;         // never empty
    SymbolTable symbols;
    uint64_t lowest_address; // of all that is loaded, code or data
    uint64_t entry;          // or OBJECT_NO_ENTRY
    // If the file lists a kernel's modules too, the kernel's own code lies in here. Else both are
    // 0.
    uint64_t core_start;
    uint64_t core_end;
    bool is_relocatable;
    bool is_linux_module;
    bool has_debug_info;
    bool is_stripped; // it has neither a full table of symbols nor debug information
} ObjectFile;

typedef struct {
    uint64_t address;
    uint64_t size;
    size_t number; // the format's own
    bool is_code;
} OutlineSection;

// What a file's headers say, for searches that look at thousands of files and read little of each.
typedef struct {
    const ObjectFormat *format;
    void *file; // the format's own
    unsigned machine;
    const char *build_id; // or NULL
    GArray *sections;     // of OutlineSection: those that are loaded from the file
    bool is_relocatable;
    bool has_symbols;   // or debug information
    bool may_be_kernel; // it has code and a source of names, and needs no C library
} ObjectOutline;

// One more place to look for a separate debug file.
typedef struct {
    // Appends new strings: the paths of files with this build id or base name. Either may be NULL.
    void (*add_paths)(void *context, const char *build_id, const char *name, GPtrArray *paths);
    void *context;
} DebugSearch;

// The functions may be called from several threads at once, except where it says otherwise.
struct ObjectFormat {
    // Succeeds, and leaves *file NULL, if the file is of another format. `search` may be NULL.
    bool (*open)(const char *path, const DebugSearch *search, ObjectFile **file, GError **error);
    void (*free)(ObjectFile *file);
    // A new array of RawSymbols: all that the file has.
    GArray *(*symbols)(const ObjectFile *file);

    // Needed if has_debug_info is set, and called by one thread at a time. Their contracts are
    // those of dwarf_reader_lookup(), _prepare(), _find_inlined() and _list_lines().
    uint32_t (*find_frames)(ObjectFile *file, uint64_t address, SourceFrame *frames);
    void (*prepare_frames)(ObjectFile *file, const uint64_t *addresses, size_t count);
    void (*find_inlined)(ObjectFile *file, const char *name, bool whole, GArray *addresses);
    void (*list_lines)(ObjectFile *file, GArray *addresses);

    // The rest may be NULL.

    // Appends a sentence for each reason why names or lines are missing, and returns whether one is
    // that the symbols cannot be read. Never called during the four above.
    bool (*add_warnings)(ObjectFile *file, GPtrArray *warnings);
    // Calls `visit` and returns true, unless the file has no types. Never called during the four
    // above either.
    bool (*visit_types)(ObjectFile *file, TypeVisitor visit, void *context);
    // See image_section() and image_is_in_data().
    const uint8_t *(*section)(ObjectFile *file, const char *name, uint64_t *address, size_t *size);
    bool (*is_in_data)(const ObjectFile *file, uint64_t address);
    // If `debug` was split from `code`, opens the two as one new file. Else NULL.
    ObjectFile *(*join)(const ObjectFile *debug, const ObjectFile *code);
    // Assembly code may sit in a section that is loaded, but not marked executable. The first tells
    // whether an address is in such a section; the second reads all of them, with their labels.
    bool (*is_unmarked)(const ObjectFile *file, uint64_t address);
    void (*read_unmarked)(const ObjectFile *file, CodeMap *sections, SymbolTable *labels);

    // See image_file_is_linked().
    bool (*is_linked)(const char *path);
    // open_outline() fills in `file` and what follows it, or returns false if the file is damaged
    // or of another format. read_outline() reads part of a section as it is stored, and keeps
    // nothing.
    bool (*open_outline)(const char *path, ObjectOutline *outline);
    bool (*read_outline)(const ObjectOutline *outline, const OutlineSection *section,
                         uint64_t start, uint8_t *buffer, size_t size);
    void (*close_outline)(ObjectOutline *outline);
};
