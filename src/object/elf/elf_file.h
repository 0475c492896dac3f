// An ELF file's headers, sections and raw symbols. Everything is read into memory of our own, so
// a rebuild in place cannot change what was handed out. Thread-safe.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "object/raw_symbol.h"

typedef struct {
    const char *name;
    uint32_t type;
    uint64_t flags;
    uint64_t address; // in an object that is not linked, as object_lay_out() chose
    uint64_t file_offset;
    uint64_t size; // as stored
    uint64_t alignment;
    uint32_t link;
    uint32_t info;
} ElfSection;

typedef struct ElfFile {
    char *path;
    unsigned type; // ET_EXEC and so on
    unsigned machine;
    unsigned word_bytes;
    uint64_t entry;
    // By section number. A file without section headers gets one for each loaded segment.
    ElfSection *sections;
    size_t section_count;
    char *build_id; // in hex, or NULL
    int fd;         // of the decompressed copy, if it is a compressed module
    // Applied to each section of data as it is first read; or NULL.
    bool (*relocate)(struct ElfFile *file, const ElfSection *section, uint8_t *contents,
                     size_t size);
    struct ElfFilePrivate *private;
} ElfFile;

// Takes the file as it is stored. Most callers want elf_load().
ElfFile *elf_file_open(const char *path, GError **error);
// Opens the ELF file that a section holds, compressed with xz.
ElfFile *elf_file_open_packed(const ElfFile *outer, const ElfSection *section, GError **error);
void elf_file_free(ElfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

// Whether the file was written to since it was opened. Replacing it by another does not count.
bool elf_file_changed(const ElfFile *file);

// The section of that name if it has contents, else NULL.
const ElfSection *elf_file_find(const ElfFile *file, const char *name);

// A section's contents, decompressed, which live as long as the file. NULL if they are damaged,
// or if the file changed before they were first asked for.
const uint8_t *elf_file_contents(ElfFile *file, const ElfSection *section, size_t *size);

// Reads some of a section's bytes as they are stored, and keeps nothing.
bool elf_file_read_part(const ElfFile *file, const ElfSection *section, uint64_t start,
                        uint8_t *buffer, size_t size);

// The CRC of the whole file, as .gnu_debuglink states it.
bool elf_file_crc(const ElfFile *file, uint32_t *crc);

// Appends the RawSymbols of a table (SHT_SYMTAB or SHT_DYNSYM) that lie inside a loaded section.
void elf_file_read_symbols(ElfFile *file, uint32_t table_type, GArray *symbols);
