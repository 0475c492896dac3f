#include "unwind/tables/cfi.h"

#include "unwind/tables/address_index.h"
#include "unwind/tables/cfi_program.h"

typedef struct {
    uint64_t start;
    size_t offset;
} IndexEntry;

struct CfiTable {
    CfiSection section;
    GArray *index; // ascending
};

static int compare_starts(gconstpointer a, gconstpointer b)
{
    uint64_t left = ((const IndexEntry *)a)->start;
    uint64_t right = ((const IndexEntry *)b)->start;
    return (left > right) - (left < right);
}

static GArray *build_index(const CfiSection *section)
{
    GArray *index = g_array_new(false, false, sizeof(IndexEntry));
    unsigned at_zero = 0;
    for (Cursor in = cursor_over(section->bytes, section->size); cursor_left(&in) > 0;) {
        size_t offset = (size_t)(in.at - section->bytes);
        CfiEntry entry;
        if (!cfi_entry_read(section, &in, &entry) ||
            (entry.start == 0 && entry.end != section->end_of_code_at_zero))
            continue;
        at_zero += entry.start == 0;
        IndexEntry found = {entry.start, offset};
        g_array_append_val(index, found);
    }
    g_array_sort(index, compare_starts);
    // There is no telling which of them is the real one.
    if (at_zero > 1)
        g_array_remove_range(index, 0, at_zero);
    return index;
}

CfiTable *cfi_table_new(const CfiSection *section)
{
    CfiTable *table = g_new(CfiTable, 1);
    *table = (CfiTable){*section, build_index(section)};
    if (table->index->len > 0)
        return table;
    cfi_table_free(table);
    return NULL;
}

void cfi_table_free(CfiTable *table)
{
    if (!table)
        return;
    g_array_unref(table->index);
    g_free(table);
}

static bool find_entry(const CfiTable *table, uint64_t address, CfiEntry *entry)
{
    size_t above = address_index_count(table->index, address);
    if (above == 0)
        return false;
    Cursor in = cursor_over(table->section.bytes, table->section.size);
    cursor_bytes(&in, g_array_index(table->index, IndexEntry, above - 1).offset);
    return cfi_entry_read(&table->section, &in, entry) && address < entry->end;
}

bool cfi_table_covers(const CfiTable *table, uint64_t address)
{
    CfiEntry entry;
    return table && find_entry(table, address, &entry);
}

Rule cfi_table_rule(const CfiTable *table, Isa isa, uint64_t address)
{
    CfiEntry entry;
    if (!find_entry(table, address, &entry))
        return rule_new(RULE_NONE, isa);
    return cfi_program_rule(&entry, isa, address);
}
