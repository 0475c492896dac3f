#include "object/elf/relocation.h"

#include <elf.h>

#include "arch/isa_tools.h"

#define CHUNK_ENTRIES 4096

typedef struct {
    uint64_t offset;
    uint32_t type;
    uint32_t symbol;
    uint64_t target;      // the symbol's address, plus the addend
    bool addend_in_place; // and so not in `target`
} Relocation;

static const RelocationKind *find_kind(const ElfMachine *machine, uint32_t type)
{
    static const RelocationKind unlisted = {.bits = 32, .action = RELOCATE_CODE};
    const RelocationKind *kind = machine ? machine->relocations : NULL;
    for (; kind && kind->type; kind++) {
        if (kind->type == type)
            return kind;
    }
    return &unlisted;
}

static size_t bytes_written(const RelocationKind *kind)
{
    return (kind->bits + 7U) / 8;
}

static uint64_t load(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static Relocation decode(const uint8_t *entry, size_t word, bool has_addend)
{
    uint64_t info = load(entry + word, word);
    return (Relocation){.offset = load(entry, word),
                        .type = word == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info),
                        .symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info),
                        .target = has_addend ? load(entry + 2 * word, word) : 0,
                        .addend_in_place = !has_addend};
}

static uint64_t symbol_address(const ElfFile *object, const uint8_t *entry)
{
    bool wide = object->word_bytes == 8;
    size_t value_at = wide ? offsetof(Elf64_Sym, st_value) : offsetof(Elf32_Sym, st_value);
    size_t section_at = wide ? offsetof(Elf64_Sym, st_shndx) : offsetof(Elf32_Sym, st_shndx);
    uint64_t section = load(entry + section_at, sizeof(Elf64_Section));
    bool in_section = section < MIN(object->section_count, SHN_LORESERVE);
    return load(entry + value_at, object->word_bytes) +
           (in_section ? object->sections[section].address : 0);
}

static bool read_table(ElfFile *object, const ElfSection *table, GArray *relocations)
{
    if (table->link >= object->section_count || object->sections[table->link].type != SHT_SYMTAB)
        return false;
    size_t size = 0;
    size_t symbols_size = 0;
    const uint8_t *entries = elf_file_contents(object, table, &size);
    const uint8_t *symbols =
        elf_file_contents(object, &object->sections[table->link], &symbols_size);
    if (!entries || !symbols)
        return false;

    size_t word = object->word_bytes;
    size_t symbol_bytes = word == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    size_t entry_bytes = (table->type == SHT_RELA ? 3 : 2) * word;
    for (size_t at = 0; at + entry_bytes <= size; at += entry_bytes) {
        Relocation relocation = decode(entries + at, word, table->type == SHT_RELA);
        if (relocation.symbol >= symbols_size / symbol_bytes)
            return false;
        relocation.target += symbol_address(object, symbols + relocation.symbol * symbol_bytes);
        if (relocation.type != 0)
            g_array_append_val(relocations, relocation);
    }
    return true;
}

// NULL if a table is damaged.
static GArray *read_relocations(ElfFile *object, const ElfSection *section)
{
    g_autoptr(GArray) relocations = g_array_new(false, false, sizeof(Relocation));
    for (size_t i = 0; i < object->section_count; i++) {
        const ElfSection *table = &object->sections[i];
        if ((table->type == SHT_RELA || table->type == SHT_REL) && table->size > 0 &&
            table->info == section - object->sections && !read_table(object, table, relocations))
            return NULL;
    }
    return g_steal_pointer(&relocations);
}

static bool apply(const Relocation *relocation, const RelocationKind *kind,
                  uint64_t section_address, uint8_t *contents, size_t size)
{
    size_t width = bytes_written(kind);
    if (relocation->offset > size || width > size - relocation->offset)
        return false;
    uint8_t *field = contents + relocation->offset;
    uint64_t before = load(field, width);
    uint64_t value = kind->action == RELOCATE_SUBTRACT ? -relocation->target : relocation->target;
    if (relocation->addend_in_place || kind->action == RELOCATE_ADD ||
        kind->action == RELOCATE_SUBTRACT)
        value += before;
    if (kind->action == RELOCATE_SET_RELATIVE)
        value -= section_address + relocation->offset;
    uint64_t mask = UINT64_MAX >> (64 - kind->bits);
    value = (before & ~mask) | (value & mask);
    memcpy(field, &value, width);
    return true;
}

bool relocation_apply(ElfFile *object, const ElfSection *section, uint8_t *contents, size_t size)
{
    g_autoptr(GArray) relocations = read_relocations(object, section);
    const ElfMachine *machine = elf_machine_find(object->machine);
    for (unsigned i = 0; relocations && i < relocations->len; i++) {
        const Relocation *relocation = &g_array_index(relocations, Relocation, i);
        const RelocationKind *kind = find_kind(machine, relocation->type);
        // DWARF's other kinds locate variables, or restate a length that the assembler filled in.
        if (kind->action != RELOCATE_CODE
                ? !apply(relocation, kind, section->address, contents, size)
                : section->flags & SHF_ALLOC)
            return false;
    }
    return relocations != NULL;
}

uint8_t *relocation_wildcards(ElfFile *object, const ElfSection *section, const uint8_t *code,
                              size_t size)
{
    g_autoptr(GArray) relocations = read_relocations(object, section);
    if (!relocations)
        return NULL;
    const ElfMachine *machine = elf_machine_find(object->machine);
    uint8_t *wildcards = g_malloc0(size);
    for (unsigned i = 0; i < relocations->len; i++) {
        const Relocation *relocation = &g_array_index(relocations, Relocation, i);
        uint64_t field = relocation->offset;
        if (field >= size)
            continue;
        size_t before =
            machine && machine->rewritten_before ? machine->rewritten_before(code, field) : 0;
        size_t width = MIN(bytes_written(find_kind(machine, relocation->type)), size - field);
        memset(wildcards + field - before, 0xff, before + width);
    }
    return wildcards;
}

static void mark_word(CodeMap *code, uint64_t address, size_t word)
{
    const CodeRange *found = code_map_find(code, address);
    if (!found)
        return;
    CodeRange *range = &code->ranges[found - code->ranges];
    if (!range->wildcards)
        range->wildcards = g_malloc0(range->size);
    uint64_t field = address - range->address;
    memset(range->wildcards + field, 0xff, MIN(word, range->size - field));
}

// A kernel's table has megabytes, so it is read in chunks and not kept.
static void mark_table(const ElfFile *file, const ElfSection *table, CodeMap *code)
{
    size_t word = file->word_bytes;
    size_t entry_bytes = (table->type == SHT_RELA ? 3 : 2) * word;
    size_t chunk_bytes = CHUNK_ENTRIES * entry_bytes;
    const ElfMachine *machine = elf_machine_find(file->machine);
    g_autofree uint8_t *chunk = g_malloc(chunk_bytes);
    for (uint64_t start = 0; start < table->size; start += chunk_bytes) {
        size_t size = MIN(table->size - start, chunk_bytes);
        if (!elf_file_read_part(file, table, start, chunk, size))
            return;
        for (size_t at = 0; at + entry_bytes <= size; at += entry_bytes) {
            Relocation relocation = decode(chunk + at, word, table->type == SHT_RELA);
            const RelocationKind *kind = find_kind(machine, relocation.type);
            if (relocation.type != 0)
                mark_word(code, relocation.offset,
                          kind->action != RELOCATE_CODE ? bytes_written(kind) : word);
        }
    }
}

void relocation_mark_linked(const ElfFile *file, CodeMap *code)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *table = &file->sections[i];
        // A table that is not loaded only records what the linker did.
        if ((table->type == SHT_RELA || table->type == SHT_REL) && (table->flags & SHF_ALLOC))
            mark_table(file, table, code);
    }
}
