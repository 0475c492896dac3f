#include "object/dwarf/line_files.h"

#include <dwarf.h>

typedef struct {
    Cursor tables;
    unsigned offset_bytes;
    const LineSections *sections;
} Header;

typedef struct {
    const char *text;
    uint64_t number;
} Value;

static Value string_at(Cursor section, uint64_t offset)
{
    cursor_bytes(&section, offset);
    const char *text = cursor_string(&section);
    return (Value){.text = section.failed ? NULL : text};
}

static Value take_value(Header *header, uint64_t form)
{
    Cursor *in = &header->tables;
    switch (form) {
    case DW_FORM_string:
        return (Value){.text = cursor_string(in)};
    case DW_FORM_line_strp:
        return string_at(header->sections->line_strings, cursor_unsigned(in, header->offset_bytes));
    case DW_FORM_strp:
        return string_at(header->sections->strings, cursor_unsigned(in, header->offset_bytes));
    case DW_FORM_udata:
        return (Value){.number = cursor_uleb(in)};
    case DW_FORM_data1:
        return (Value){.number = cursor_u8(in)};
    case DW_FORM_data2:
        return (Value){.number = cursor_u16(in)};
    case DW_FORM_data4:
        return (Value){.number = cursor_u32(in)};
    case DW_FORM_data8:
        return (Value){.number = cursor_u64(in)};
    case DW_FORM_data16:
        cursor_bytes(in, 16);
        break;
    case DW_FORM_block:
        cursor_bytes(in, cursor_uleb(in));
        break;
    default:
        cursor_fail(in);
    }
    return (Value){0};
}

static void add_entry(GArray *entries, const char *name, const GArray *folders, uint64_t folder)
{
    LineFile file = {0};
    if (!folders)
        file.name = name;
    else if (folder < folders->len)
        file = (LineFile){g_array_index(folders, LineFile, folder).name, name};
    g_array_append_val(entries, file);
}

// DWARF 5: a list of fields and their forms, then the entries. Folders have no `folders`.
static GArray *read_described_table(Header *header, const GArray *folders)
{
    Cursor *in = &header->tables;
    unsigned field_count = cursor_u8(in);
    const Cursor fields = *in;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb(in);

    GArray *entries = g_array_new(false, false, sizeof(LineFile));
    for (uint64_t left = cursor_uleb(in); left > 0 && field_count > 0; left--) {
        Cursor field = fields;
        Value entry = {0};
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t meaning = cursor_uleb(&field);
            Value value = take_value(header, cursor_uleb(&field));
            if (meaning == DW_LNCT_path)
                entry.text = value.text;
            else if (meaning == DW_LNCT_directory_index)
                entry.number = value.number;
        }
        if (in->failed)
            break;
        add_entry(entries, entry.text, folders, entry.number);
    }
    return entries;
}

// Before DWARF 5: entries count from 1, and end at an empty name.
static GArray *read_fixed_table(Header *header, const GArray *folders)
{
    Cursor *in = &header->tables;
    GArray *entries = g_array_new(false, true, sizeof(LineFile));
    g_array_set_size(entries, 1);
    for (const char *name; *(name = cursor_string(in));) {
        uint64_t folder = 0;
        if (folders) {
            folder = cursor_uleb(in);
            cursor_uleb(in); // the file's time
            cursor_uleb(in); // and size
        }
        if (!in->failed)
            add_entry(entries, name, folders, folder);
    }
    return entries;
}

GArray *line_files_read(Cursor tables, unsigned version, unsigned offset_bytes,
                        const LineSections *sections)
{
    Header header = {tables, offset_bytes, sections};
    GArray *(*read_table)(Header *, const GArray *) =
        version >= 5 ? read_described_table : read_fixed_table;
    g_autoptr(GArray) folders = read_table(&header, NULL);
    return read_table(&header, folders);
}
