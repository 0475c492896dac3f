#include "object/pe/pe_file.h"

#define MAX_SECTIONS 96 // as the format has it
#define MAX_DEBUG_ENTRIES 64
// Sections take little more room in memory than in the file, but for variables that begin as zeros.
#define MAX_ZERO_BYTES (UINT64_C(200) << 20)
#define HEADER_POINTER_AT 0x3c
#define OPTIONAL_MAGIC_64 0x20b
#define SYMBOL_BYTES 18
#define SHORT_NAME_BYTES 8

enum {
    DIRECTORY_EXPORTS = 0,
    DIRECTORY_EXCEPTIONS = 3,
    DIRECTORY_RELOCATIONS = 5,
    DIRECTORY_DEBUG = 6,
};

#define SECTION_CODE 0x20000020U // either bit
#define SECTION_WRITABLE 0x80000000U
#define DEBUG_CODEVIEW 2
#define SYMBOL_FUNCTION 0x20
#define SYMBOL_EXTERNAL 2
#define SYMBOL_STATIC 3

static unsigned elf_machine_of(unsigned machine)
{
    static const uint16_t pairs[][2] = {
        {0x8664, EM_X86_64}, {0x014c, EM_386},   {0xaa64, EM_AARCH64}, {0x01c2, EM_ARM},
        {0x01c4, EM_ARM},    {0x5032, EM_RISCV}, {0x5064, EM_RISCV},   {0x6264, 258}, // LoongArch
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (pairs[i][0] == machine)
            return pairs[i][1];
    }
    return EM_NONE;
}

static Cursor from(Cursor whole, uint64_t offset)
{
    cursor_bytes(&whole, offset);
    return whole;
}

static Cursor part(Cursor whole, uint64_t offset, uint64_t size)
{
    whole = from(whole, offset);
    return cursor_take(&whole, size);
}

static Cursor image_of(const PeFile *pe)
{
    return cursor_over(pe->image, pe->size);
}

static const char *long_name(const PeFile *pe, uint64_t offset)
{
    Cursor text = from(pe->strings, offset);
    return cursor_string(&text);
}

static const char *short_name(const PeFile *pe, const uint8_t *bytes)
{
    const char *text = (const char *)bytes;
    return g_string_chunk_insert_len(pe->names, text, (gssize)strnlen(text, SHORT_NAME_BYTES));
}

// Sections must ascend, so that none is copied over another.
static bool read_section(PeFile *pe, Cursor file, Cursor header, uint64_t *end)
{
    const uint8_t *name = cursor_bytes(&header, SHORT_NAME_BYTES);
    uint32_t size = cursor_u32(&header);
    uint32_t start = cursor_u32(&header);
    uint32_t stored = cursor_u32(&header);
    uint32_t stored_at = cursor_u32(&header);
    cursor_bytes(&header, 12);
    uint32_t flags = cursor_u32(&header);
    size = size ? size : stored;
    Cursor bytes = part(file, stored ? stored_at : 0, MIN(stored, size));
    if (header.failed || bytes.failed || start < *end || (uint64_t)start + size > pe->size)
        return false;
    *end = (uint64_t)start + size;
    memcpy(pe->image + start, bytes.at, cursor_left(&bytes));
    PeSection section = {short_name(pe, name), start, size, stored && (flags & SECTION_CODE),
                         flags & SECTION_WRITABLE};
    if (section.name[0] == '/')
        section.name = long_name(pe, g_ascii_strtoull(section.name + 1, NULL, 10));
    g_array_append_val(pe->sections, section);
    return true;
}

static void read_codeview(PeFile *pe, Cursor record)
{
    const uint8_t *magic = cursor_bytes(&record, 4);
    if (magic && memcmp(magic, "RSDS", 4) == 0) {
        uint32_t first = cursor_u32(&record);
        unsigned second = cursor_u16(&record);
        unsigned third = cursor_u16(&record);
        record.big_endian = true;
        unsigned fourth = cursor_u16(&record);
        g_snprintf(pe->guid, sizeof pe->guid, "{%08X-%04X-%04X-%04X-%012" G_GINT64_MODIFIER "X}",
                   first, second, third, fourth, cursor_unsigned(&record, 6));
        cursor_u32(&record);
    } else if (magic && memcmp(magic, "NB10", 4) == 0) {
        cursor_bytes(&record, 12);
    } else {
        return;
    }
    const char *path = cursor_string(&record);
    pe->debug_path = *path ? path : NULL;
}

static void read_debug_directory(PeFile *pe, Cursor file, Cursor entries)
{
    for (unsigned i = 0; i < MAX_DEBUG_ENTRIES && cursor_left(&entries) && !pe->debug_path; i++) {
        cursor_bytes(&entries, 12);
        uint32_t type = cursor_u32(&entries);
        uint32_t size = cursor_u32(&entries);
        cursor_u32(&entries);
        Cursor record = part(file, cursor_u32(&entries), size);
        if (type == DEBUG_CODEVIEW)
            read_codeview(pe, record);
    }
}

static Cursor directory(const PeFile *pe, Cursor directories, unsigned index)
{
    Cursor entry = from(directories, UINT64_C(8) * index);
    uint32_t start = cursor_u32(&entry);
    return part(image_of(pe), start, cursor_u32(&entry));
}

// Returns the directories.
static Cursor read_optional_header(PeFile *pe, Cursor header)
{
    pe->word_bytes = cursor_u16(&header) == OPTIONAL_MAGIC_64 ? 8 : 4;
    cursor_bytes(&header, 14);
    pe->entry = cursor_u32(&header);
    cursor_bytes(&header, 12 - pe->word_bytes);
    pe->base = cursor_unsigned(&header, pe->word_bytes);
    cursor_bytes(&header, 24);
    pe->size = cursor_u32(&header);
    cursor_bytes(&header, 16 + 4 * pe->word_bytes);
    uint64_t count = cursor_u32(&header);
    return cursor_take(&header, MIN(8 * count, cursor_left(&header)));
}

static bool read_headers(PeFile *pe, Cursor file, GError **error)
{
    Cursor pointer = from(file, HEADER_POINTER_AT);
    Cursor header = from(file, cursor_u32(&pointer));
    const uint8_t *magic = cursor_bytes(&header, 4);
    if (!magic || memcmp(magic, "PE\0\0", 4) != 0)
        return error_set(error, ERROR_FAILED, "has no PE header");
    pe->machine = elf_machine_of(cursor_u16(&header));
    unsigned section_count = cursor_u16(&header);
    cursor_u32(&header);
    uint64_t symbols_at = cursor_u32(&header);
    uint64_t symbol_bytes = (uint64_t)SYMBOL_BYTES * cursor_u32(&header);
    if (symbols_at) {
        pe->symbols = part(file, symbols_at, symbol_bytes);
        pe->strings = from(file, symbols_at + symbol_bytes);
    }
    unsigned optional_bytes = cursor_u16(&header);
    cursor_u16(&header);
    Cursor directories = read_optional_header(pe, cursor_take(&header, optional_bytes));
    if (section_count > MAX_SECTIONS || pe->base > UINT64_MAX - pe->size ||
        pe->size > MIN(PE_MAX_BYTES, cursor_left(&file) + MAX_ZERO_BYTES))
        return error_set(error, ERROR_FAILED, "is damaged, or beyond qprof's limits");
    pe->image = g_malloc0(pe->size + 1);
    bool whole = !directories.failed;
    for (uint64_t i = 0, end = 0; i < section_count && whole; i++)
        whole = read_section(pe, file, cursor_take(&header, 40), &end);
    if (!whole)
        return error_set(error, ERROR_FAILED, "is cut short or damaged");
    pe->exports = directory(pe, directories, DIRECTORY_EXPORTS);
    pe->exceptions = directory(pe, directories, DIRECTORY_EXCEPTIONS);
    pe->relocations = directory(pe, directories, DIRECTORY_RELOCATIONS);
    read_debug_directory(pe, file, directory(pe, directories, DIRECTORY_DEBUG));
    return true;
}

PeFile *pe_file_parse(const uint8_t *bytes, size_t size, GError **error)
{
    g_autoptr(PeFile) pe = g_new0(PeFile, 1);
    pe->sections = g_array_new(false, false, sizeof(PeSection));
    pe->names = g_string_chunk_new(1024);
    return read_headers(pe, cursor_over(bytes, size), error) ? g_steal_pointer(&pe) : NULL;
}

void pe_file_free(PeFile *pe)
{
    if (!pe)
        return;
    g_free(pe->image);
    g_array_unref(pe->sections);
    g_string_chunk_free(pe->names);
    g_free(pe);
}

const char *pe_file_debug_name(const PeFile *pe)
{
    const char *name = pe->debug_path + strlen(pe->debug_path);
    while (name > pe->debug_path && !strchr("/\\", name[-1]))
        name--;
    return name;
}

// Kind 0 is padding, and 3 a word of 32 bits. Others are 64 bits, or instructions that load those.
static unsigned relocated_bytes(unsigned kind)
{
    return kind == 0 ? 0 : kind <= 3 ? 4 : kind == 8 ? 16 : 8;
}

uint8_t *pe_file_wildcards(const PeFile *pe, const PeSection *section)
{
    uint8_t *wildcards = NULL;
    for (Cursor blocks = pe->relocations; cursor_left(&blocks);) {
        uint64_t page = cursor_u32(&blocks);
        for (Cursor block = cursor_take(&blocks, (uint32_t)(cursor_u32(&blocks) - 8));
             cursor_left(&block);) {
            unsigned entry = cursor_u16(&block);
            uint64_t at = page + (entry & 0xfff) - section->start;
            unsigned size = relocated_bytes(entry >> 12);
            if (at >= section->size || size == 0)
                continue;
            wildcards = wildcards ? wildcards : g_malloc0(section->size);
            memset(wildcards + at, 0xff, MIN(size, section->size - at));
        }
    }
    return wildcards;
}

static const char *symbol_name(const PeFile *pe, const uint8_t *field)
{
    Cursor name = cursor_over(field, SHORT_NAME_BYTES);
    const char *text = cursor_u32(&name) ? short_name(pe, field) : long_name(pe, cursor_u32(&name));
    return text + (pe->machine == EM_386 && text[0] == '_');
}

void pe_file_read_symbols(const PeFile *pe, GArray *symbols)
{
    for (Cursor table = pe->symbols; cursor_left(&table) >= SYMBOL_BYTES;) {
        const uint8_t *name = cursor_bytes(&table, SHORT_NAME_BYTES);
        uint32_t value = cursor_u32(&table);
        unsigned section = cursor_u16(&table) - 1U;
        unsigned type = cursor_u16(&table);
        unsigned class = cursor_u8(&table);
        cursor_bytes(&table, (uint64_t)SYMBOL_BYTES * cursor_u8(&table));
        if (section >= pe->sections->len || (class != SYMBOL_EXTERNAL && class != SYMBOL_STATIC))
            continue;
        RawSymbol symbol = {
            symbol_name(pe, name),
            pe->base + g_array_index(pe->sections, PeSection, section).start + value,
            .index = symbols->len, .type = type == SYMBOL_FUNCTION ? STT_FUNC : STT_NOTYPE,
            .binding = class == SYMBOL_EXTERNAL ? STB_GLOBAL : STB_LOCAL};
        // The others stand for the sections of each object file.
        if (symbol.name[0] != '.')
            g_array_append_val(symbols, symbol);
    }
}

void pe_file_read_exports(const PeFile *pe, GArray *symbols)
{
    Cursor header = from(pe->exports, 24);
    uint64_t count = cursor_u32(&header);
    Cursor addresses = from(image_of(pe), cursor_u32(&header));
    Cursor names = part(image_of(pe), cursor_u32(&header), 4 * count);
    Cursor ordinals = from(image_of(pe), cursor_u32(&header));
    for (unsigned i = 0; i <= UINT16_MAX && cursor_left(&names); i++) {
        Cursor name = from(image_of(pe), cursor_u32(&names));
        Cursor address = from(addresses, UINT64_C(4) * cursor_u16(&ordinals));
        RawSymbol symbol = {cursor_string(&name), pe->base + cursor_u32(&address),
                            .index = symbols->len, .type = STT_FUNC, .binding = STB_GLOBAL};
        if (!address.failed && !ordinals.failed)
            g_array_append_val(symbols, symbol);
    }
}
