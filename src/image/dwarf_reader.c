#include "image/dwarf_reader.h"

#include <gelf.h>

#include "image/address_ranges.h"
#include "image/dwarf_unit.h"
#include "image/truncation_guard.h"

struct DwarfReader {
    ElfFile *file;
    DwarfContext context;
    bool lost_file;
    Elf *elf; // mapped, since DWARF is large and little of it is read
    Dwarf *dwarf;
    GArray *unit_ranges; // of AddressRange; NULL before the first lookup
    GHashTable *units;   // Dwarf_CU to DwarfUnit
};

DwarfReader *dwarf_reader_new(ElfFile *file, const CodeMap *code, const SymbolTable *symbols)
{
    DwarfReader *reader = g_new0(DwarfReader, 1);
    reader->file = file;
    reader->context =
        (DwarfContext){.code = code, .symbols = symbols, .strings = g_string_chunk_new(1 << 16)};
    reader->units = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)dwarf_unit_free);
    return reader;
}

void dwarf_reader_free(DwarfReader *reader)
{
    if (!reader)
        return;
    g_hash_table_unref(reader->units);
    if (reader->unit_ranges)
        g_array_unref(reader->unit_ranges);
    truncation_guard_enter();
    dwarf_end(reader->dwarf);
    elf_end(reader->elf);
    truncation_guard_leave();
    g_string_chunk_free(reader->context.strings);
    g_free(reader);
}

// libdw 0.188 passes over zstd sections in silence, so it is handed them decompressed.
static void substitute_contents(DwarfReader *reader, size_t section_number)
{
    Elf_Scn *section = elf_getscn(reader->elf, section_number);
    Elf_Data *data = elf_getdata(section, NULL);
    size_t size = 0;
    const uint8_t *bytes =
        elf_file_contents(reader->file, &reader->file->sections[section_number], &size);
    GElf_Shdr header;
    if (!data || !bytes || !gelf_getshdr(section, &header))
        return;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
    data->d_buf = (void *)bytes;
    data->d_size = size;
    data->d_type = ELF_T_BYTE;
}

static void find_line_section(DwarfReader *reader)
{
    const ElfSection *section = elf_file_find(reader->file, ".debug_line");
    if (!section)
        section = elf_file_find(reader->file, ".zdebug_line"); // which libdw has decompressed
    if (!section)
        return;
    Elf_Data *data = elf_getdata(elf_getscn(reader->elf, section - reader->file->sections), NULL);
    if (data && data->d_buf) {
        reader->context.line_section = data->d_buf;
        reader->context.line_section_size = data->d_size;
    }
}

// The units' own ranges are used because clang writes no .debug_aranges.
static void map_units(DwarfReader *reader)
{
    reader->unit_ranges = g_array_new(false, false, sizeof(AddressRange));
    reader->elf = elf_begin(reader->file->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (!reader->elf)
        return;
    for (size_t i = 0; i < reader->file->section_count; i++) {
        if (reader->file->sections[i].flags & SHF_COMPRESSED)
            substitute_contents(reader, i);
    }
    reader->dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL);
    if (!reader->dwarf)
        return;
    find_line_section(reader);

    Dwarf_CU *unit = NULL;
    Dwarf_Die entry;
    while (dwarf_get_units(reader->dwarf, unit, &unit, NULL, NULL, &entry, NULL) == 0) {
        if (entry.cu)
            address_ranges_add(reader->unit_ranges, &entry, reader->context.code);
    }
    address_ranges_sort(reader->unit_ranges);
}

static uint32_t look_in_units(DwarfReader *reader, uint64_t address, SourceFrame *frames)
{
    if (!reader->unit_ranges)
        map_units(reader);
    AddressRange *range = NULL;
    while ((range = address_ranges_find(reader->unit_ranges, address, range))) {
        DwarfUnit *unit = g_hash_table_lookup(reader->units, range->entry.cu);
        if (!unit) {
            unit = dwarf_unit_new(&range->entry, &reader->context);
            g_hash_table_insert(reader->units, range->entry.cu, unit);
        }
        uint32_t depth = dwarf_unit_lookup(unit, address, range, frames);
        if (depth > 0)
            return depth;
    }
    return 0;
}

uint32_t dwarf_reader_lookup(DwarfReader *reader, uint64_t address,
                             SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    reader->lost_file = reader->lost_file || elf_file_changed(reader->file);
    if (reader->lost_file)
        return 0;
    truncation_guard_enter();
    uint32_t depth = look_in_units(reader, address, frames);
    reader->lost_file = !truncation_guard_leave() || elf_file_changed(reader->file);
    return reader->lost_file ? 0 : depth;
}

bool dwarf_reader_lost_file(const DwarfReader *reader)
{
    return reader->lost_file;
}

void dwarf_reader_prepare(DwarfReader *reader, const uint64_t *addresses, size_t count)
{
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    for (size_t i = 0; i < count; i++)
        dwarf_reader_lookup(reader, addresses[i], frames);
}
