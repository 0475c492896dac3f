#include "object/cfi_entry.h"

#include <dwarf.h>

#include "arch/isa.h"

#define ENCODING_FORMAT 0x0f

static bool is_64_bit_return_column(uint64_t column)
{
    for (Isa isa = 0; isa < ISA_COUNT && column; isa++) {
        if (isa_info(isa)->dwarf_return_column == column && isa_info(isa)->word_bytes == 8)
            return true;
    }
    return false;
}

typedef struct {
    Cursor body;
    bool is_cie;
    uint64_t cie_offset;
} Record;

static Record read_record(const CfiSection *section, Cursor *records)
{
    uint64_t length = cursor_u32(records);
    bool wide = length == UINT32_MAX;
    Record record = {.body = cursor_take(records, wide ? cursor_u64(records) : length)};
    if (record.body.failed)
        return record;
    uint64_t here = (uint64_t)(record.body.at - section->bytes);
    uint64_t id = cursor_unsigned(&record.body, wide && !section->is_eh_frame ? 8 : 4);
    record.is_cie = id == (section->is_eh_frame ? 0 : wide ? UINT64_MAX : UINT32_MAX);
    record.cie_offset = section->is_eh_frame ? here - id : id;
    return record;
}

static uint64_t read_number(Cursor *in, unsigned encoding, unsigned address_bytes)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
        return cursor_unsigned(in, address_bytes);
    case DW_EH_PE_uleb128:
        return cursor_uleb(in);
    case DW_EH_PE_udata2:
        return cursor_u16(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(in);
    case DW_EH_PE_sdata2:
        return (uint64_t)cursor_signed(in, 2);
    case DW_EH_PE_sdata4:
        return (uint64_t)cursor_signed(in, 4);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default:
        cursor_fail(in);
        return 0;
    }
}

uint64_t cfi_entry_address(const CfiEntry *entry, Cursor *in)
{
    const CfiSection *section = entry->section;
    unsigned relative_to = entry->address_encoding & ~ENCODING_FORMAT;
    uint64_t address = 0;
    if (relative_to == DW_EH_PE_pcrel && !in->failed)
        address = section->address + (uint64_t)(in->at - section->bytes);
    else if (relative_to != DW_EH_PE_absptr)
        cursor_fail(in);
    address += read_number(in, entry->address_encoding, entry->address_bytes);
    return section->word_bytes == 4 ? (uint32_t)address : address;
}

static bool read_augmentation(const char *letters, Cursor *in, CfiEntry *entry)
{
    Cursor data = {0};
    entry->has_augmentation_data = *letters == 'z';
    if (entry->has_augmentation_data) {
        data = cursor_take(in, cursor_uleb(in));
        letters++;
    }
    for (; *letters; letters++) {
        if (*letters == 'R')
            entry->address_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'P')
            read_number(&data, cursor_u8(&data), entry->address_bytes);
        else if (*letters == 'S')
            entry->is_signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') // a second signing key, and tagged stacks
            return false;
    }
    return !data.failed;
}

static bool read_cie(uint64_t offset, CfiEntry *entry)
{
    const CfiSection *section = entry->section;
    Cursor records = cursor_over(section->bytes, section->size);
    cursor_bytes(&records, offset);
    Record record = read_record(section, &records);
    Cursor *in = &record.body;
    unsigned version = cursor_u8(in);
    if (!record.is_cie || (version != 1 && version != 3 && version != 4))
        return false;
    const char *augmentation = cursor_string(in);
    entry->address_bytes = version == 4 ? cursor_u8(in) : section->word_bytes;
    if (version == 4 && cursor_u8(in) != 0) // segment selectors
        return false;
    entry->code_factor = cursor_uleb(in);
    entry->data_factor = cursor_sleb(in);
    entry->return_column = version == 1 ? cursor_u8(in) : cursor_uleb(in);
    // objcopy makes a 64-bit kernel into an ELF32 file for Multiboot, and leaves its CFI alone.
    if (version < 4 && entry->data_factor == -8 && is_64_bit_return_column(entry->return_column))
        entry->address_bytes = 8;
    bool understood = read_augmentation(augmentation, in, entry);
    entry->common_program = *in;
    return understood && !in->failed;
}

bool cfi_entry_read(const CfiSection *section, Cursor *records, CfiEntry *entry)
{
    Record record = read_record(section, records);
    Cursor *in = &record.body;
    *entry = (CfiEntry){.section = section};
    if (in->failed || record.is_cie || !read_cie(record.cie_offset, entry))
        return false;
    entry->start = cfi_entry_address(entry, in);
    entry->end = entry->start + read_number(in, entry->address_encoding, entry->address_bytes);
    if (entry->has_augmentation_data)
        cursor_bytes(in, cursor_uleb(in));
    entry->program = *in;
    return !in->failed && entry->start < entry->end;
}
