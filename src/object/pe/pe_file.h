// Parses a PE/COFF image, such as a UEFI application or driver. It reads only the bytes that it is
// given, and trusts none of them.
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "object/raw_symbol.h"

#define PE_MAX_BYTES (UINT64_C(1) << 30) // of a file, and of its image in memory
#define PE_GUID_LENGTH 38                // in braces, as LLVM's tools print it

typedef struct {
    const char *name;
    uint32_t start; // in the image
    uint32_t size;
    bool is_code;
    bool is_writable;
} PeSection;

typedef struct {
    unsigned machine; // as ELF numbers it; 0 if it has none
    unsigned word_bytes;
    uint64_t base; // where it was linked
    uint32_t entry;
    uint8_t *image; // laid out as in memory
    uint32_t size;
    GArray *sections;
    Cursor exports, exceptions, relocations; // within the image
    Cursor symbols, strings;                 // within the file
    // The file that its debug directory names, or NULL. It is a PDB if there is a GUID.
    const char *debug_path;
    char guid[PE_GUID_LENGTH + 1];
    GStringChunk *names;
} PeFile;

// Borrows the bytes. The error is a clause, such as "is cut short".
PeFile *pe_file_parse(const uint8_t *bytes, size_t size, GError **error);
void pe_file_free(PeFile *pe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PeFile, pe_file_free)

// The last part of `debug_path`, which may be Windows's.
const char *pe_file_debug_name(const PeFile *pe);

// A new array with 0xff for each byte of the section that the loader relocates; NULL if none.
uint8_t *pe_file_wildcards(const PeFile *pe, const PeSection *section);

// These append RawSymbols, which have no sizes.
void pe_file_read_symbols(const PeFile *pe, GArray *symbols);
void pe_file_read_exports(const PeFile *pe, GArray *symbols);
