#include "object/dwarf/address_ranges.h"

void address_ranges_add(GArray *ranges, Dwarf_Die *entry, const CodeMap *code)
{
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;) {
        AddressRange range = {.start = start, .end = end, .entry = *entry};
        if (start < end && code_map_find(code, start))
            g_array_append_val(ranges, range);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const AddressRange *a = left;
    const AddressRange *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void address_ranges_sort(GArray *ranges)
{
    g_array_sort(ranges, compare_starts);
    uint64_t reach = 0;
    for (unsigned i = 0; i < ranges->len; i++) {
        AddressRange *range = &g_array_index(ranges, AddressRange, i);
        range->reach = reach = MAX(reach, range->end);
    }
}

static size_t count_starting_by(GArray *ranges, uint64_t address)
{
    size_t low = 0;
    size_t high = ranges->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(ranges, AddressRange, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

AddressRange *address_ranges_find(GArray *ranges, uint64_t address, AddressRange *previous)
{
    AddressRange *all = (AddressRange *)ranges->data;
    size_t i = previous ? (size_t)(previous - all) : count_starting_by(ranges, address);
    for (; i > 0 && all[i - 1].reach > address; i--) {
        if (all[i - 1].end > address)
            return &all[i - 1];
    }
    return NULL;
}
