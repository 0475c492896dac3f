#include "object/elf/elf_code.h"

#include "base/compare.h"
#include "object/elf/relocation.h"

// The most padding that keeps two functions in one range.
#define MAX_PADDING_BYTES 64

static bool is_loaded(const ElfSection *section)
{
    return section->type == SHT_PROGBITS && (section->flags & SHF_ALLOC) && section->size > 0 &&
           section->size <= UINT64_MAX - section->address;
}

static bool holds_code(const ElfFile *file, const ElfSection *section)
{
    // Boot code often sits in a section that its author never marked executable.
    return is_loaded(section) &&
           ((section->flags & SHF_EXECINSTR) ||
            (file->entry != 0 && file->entry - section->address < section->size));
}

// The loaded section, of those that are not taken for code, that holds the address; or NULL.
static const ElfSection *unmarked_section(const ElfFile *file, uint64_t address, bool has_bytes)
{
    // An object's data is relocated as it is read, and its sections are placed only by their code.
    for (size_t i = 0; i < file->section_count && file->type != ET_REL; i++) {
        ElfSection section = file->sections[i];
        if (address - section.address >= section.size ||
            (section.flags & (SHF_TLS | SHF_COMPRESSED)))
            continue;
        section.type = has_bytes ? section.type : SHT_PROGBITS;
        if (is_loaded(&section))
            return holds_code(file, &section) ? NULL : &file->sections[i];
    }
    return NULL;
}

static void publish(CodeMap *map, const ElfFile *file, GArray *ranges)
{
    code_map_build(map, ranges);
    map->machine = file->machine;
    map->word_bytes = file->word_bytes;
}

static bool continues(const CodeRange *range, const CodeRange *next)
{
    uint64_t distance = next->address - range->address;
    return distance < range->size + MAX_PADDING_BYTES &&
           (uintptr_t)next->bytes == (range->bytes ? (uintptr_t)range->bytes + distance : 0);
}

// Such a function shares its section with variables, as one that is copied to RAM does with .data.
// Their bytes change, so only its own are code. `file` is NULL for ranges without bytes.
static void add_stray_functions(GArray *ranges, const ElfFile *headers, ElfFile *file,
                                const GArray *symbols)
{
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(CodeRange));
    for (guint i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        const ElfSection *section = symbol->type == STT_FUNC && symbol->size > 0
                                        ? unmarked_section(headers, symbol->address, file != NULL)
                                        : NULL;
        size_t size = 0;
        const uint8_t *bytes = section && file ? elf_file_contents(file, section, &size) : NULL;
        if (!section || (file && !bytes))
            continue;
        uint64_t start = symbol->address - section->address;
        CodeRange range = {symbol->address, MIN(symbol->size, section->size - start),
                           bytes ? bytes + start : NULL};
        g_array_append_val(found, range);
    }
    g_array_sort(found, compare_leading_u64);
    CodeRange *last = NULL;
    for (guint i = 0; i < found->len; i++) {
        const CodeRange *next = &g_array_index(found, CodeRange, i);
        if (last && continues(last, next)) {
            last->size = MAX(last->size, next->address + next->size - last->address);
            continue;
        }
        g_array_append_val(ranges, *next);
        last = &g_array_index(ranges, CodeRange, ranges->len - 1);
    }
}

bool elf_code_read(CodeMap *map, ElfFile *file, const GArray *symbols, GError **error)
{
    GArray *ranges = g_array_new(false, false, sizeof(CodeRange));
    bool whole = true;
    for (size_t i = 0; i < file->section_count && whole; i++) {
        const ElfSection *section = &file->sections[i];
        if (!holds_code(file, section))
            continue;
        size_t size = 0;
        const uint8_t *bytes = elf_file_contents(file, section, &size);
        bool is_object = file->type == ET_REL;
        uint8_t *wildcards =
            bytes && is_object ? relocation_wildcards(file, section, bytes, size) : NULL;
        whole = bytes && (!is_object || wildcards);
        CodeRange range = {section->address, size, bytes, wildcards};
        g_array_append_val(ranges, range);
    }
    add_stray_functions(ranges, file, file, symbols);
    publish(map, file, ranges);
    if (!whole)
        return error_set(error, ERROR_FAILED,
                         "%s is cut short or still being written; build or copy it again",
                         file->path);
    if (map->count == 0)
        return error_set(error, ERROR_FAILED,
                         "%s holds no code; if it is a debug file, give the file that it was split "
                         "from, whose debug link leads here",
                         file->path);
    if (file->type != ET_REL)
        relocation_mark_linked(file, map);
    return true;
}

bool elf_code_is_unmarked(const ElfFile *file, uint64_t address)
{
    return unmarked_section(file, address, true) != NULL;
}

void elf_code_read_unmarked(CodeMap *map, ElfFile *file, const GArray *symbols)
{
    GArray *ranges = g_array_new(false, false, sizeof(CodeRange));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        bool is_label = symbol->size == 0 ? symbol->type != STT_OBJECT : symbol->type == STT_NOTYPE;
        const ElfSection *section = is_label && symbol->type != STT_SECTION
                                        ? unmarked_section(file, symbol->address, true)
                                        : NULL;
        if (!section || !g_hash_table_add(seen, (void *)section))
            continue;
        size_t size = 0;
        const uint8_t *bytes = elf_file_contents(file, section, &size);
        CodeRange range = {section->address, size, bytes};
        if (bytes)
            g_array_append_val(ranges, range);
    }
    publish(map, file, ranges);
}

void elf_code_read_extents(CodeMap *map, const ElfFile *file, const GArray *symbols)
{
    GArray *ranges = g_array_new(false, false, sizeof(CodeRange));
    for (size_t i = 0; i < file->section_count; i++) {
        ElfSection section = file->sections[i];
        section.type = SHT_PROGBITS;
        CodeRange range = {.address = section.address, .size = section.size};
        if (holds_code(file, &section))
            g_array_append_val(ranges, range);
    }
    add_stray_functions(ranges, file, NULL, symbols);
    publish(map, file, ranges);
}
