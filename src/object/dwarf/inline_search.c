#include "object/dwarf/inline_search.h"

#include <dwarf.h>

#include "object/dwarf/dwarf_unit.h"

#define MAX_NESTING 256   // bounds recursion on a damaged file
#define SHORTEST_POOLED 4 // GCC keeps shorter names in the entry itself

bool inline_search_may_find(const InlineSearch *search, Cursor strings)
{
    size_t length = strlen(search->name);
    size_t size = cursor_left(&strings);
    return length < SHORTEST_POOLED || size == 0 ||
           memmem(strings.at, size, search->name, length + search->whole);
}

static bool is_wanted(const InlineSearch *search, Dwarf_Die *entry)
{
    const char *name = dwarf_diename(entry);
    if (!name || !search->whole)
        return name && strstr(name, search->name);
    size_t length = strlen(search->name);
    return strncmp(name, search->name, length) == 0 && (!name[length] || name[length] == '<');
}

// A C unit lists what it inlines at its top level, which is much less to read than all of it.
// One that lists nothing may come from link-time optimisation, and refer to other units.
static bool may_hold_copies(const InlineSearch *search, Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    Dwarf_Die entry;
    if ((language != DW_LANG_C89 && language != DW_LANG_C99 && language != DW_LANG_C11) ||
        dwarf_child(unit, &entry) != 0)
        return true;
    bool lists_any = false;
    do {
        if (dwarf_tag(&entry) != DW_TAG_subprogram || !dwarf_hasattr(&entry, DW_AT_inline))
            continue;
        if (is_wanted(search, &entry))
            return true;
        lists_any = true;
    } while (dwarf_siblingof(&entry, &entry) == 0);
    return !lists_any;
}

static void search_below(const InlineSearch *search, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || dwarf_child(parent, &entry) != 0)
        return;
    do {
        if (dwarf_tag(&entry) == DW_TAG_inlined_subroutine && is_wanted(search, &entry)) {
            Dwarf_Addr base = 0;
            Dwarf_Addr start = 0;
            Dwarf_Addr end = 0;
            ptrdiff_t next = 0;
            while (start == end && (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0)
                continue;
            if (start < end)
                g_array_append_val(search->addresses, start);
        }
        search_below(search, &entry, nesting + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

void inline_search_unit(const InlineSearch *search, Dwarf_Die *unit)
{
    Dwarf_Die body = dwarf_unit_body(unit);
    if (may_hold_copies(search, &body))
        search_below(search, &body, 0);
}
