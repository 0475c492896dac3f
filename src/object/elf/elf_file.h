// An ELF file's headers, sections and raw symbols. Everything is read into memory of our own, so
// a rebuild in place cannot change what was handed out. Thread-safe.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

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

typedef struct {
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
    struct ElfFilePrivate *private;
} ElfFile;

ElfFile *elf_file_open(const char *path, GError **error);
// Opens the ELF file that a section holds, compressed with xz.
ElfFile *elf_file_open_packed(const ElfFile *outer, const ElfSection *section, GError **error);
// Stands for a file of another format: it has a path, and no sections.
ElfFile *elf_file_new_empty(const char *path);
void elf_file_free(ElfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

// Whether the file was written to since it was opened. Replacing it by another does not count.
bool elf_file_changed(const ElfFile *file);

// The section of that name if it has contents, else NULL.
const ElfSection *elf_file_find(const ElfFile *file, const char *name);

// A section's contents, decompressed, which live as long as the file. NULL if they are damaged,
// or if the file changed before they were first asked for. An object's data comes relocated.
const uint8_t *elf_file_contents(ElfFile *file, const ElfSection *section, size_t *size);

// Reads some of a section's bytes as they are stored, and keeps nothing.
bool elf_file_read_part(const ElfFile *file, const ElfSection *section, uint64_t start,
                        uint8_t *buffer, size_t size);

// The CRC of the whole file, as .gnu_debuglink states it.
bool elf_file_crc(const ElfFile *file, uint32_t *crc);

typedef struct {
    const char *name; // lives as long as the file
    uint64_t address; // without the Thumb bit
    uint64_t size;
    uint32_t index;       // in its table
    uint32_t source_file; // equal for the local symbols of one object file; 0 if unknown
    uint8_t type;         // STT_FUNC and so on
    uint8_t binding;      // STB_GLOBAL and so on
} ElfSymbol;

// Appends the ElfSymbols of a table (SHT_SYMTAB or SHT_DYNSYM) that lie inside a loaded section.
void elf_file_read_symbols(ElfFile *file, uint32_t table_type, GArray *symbols);
