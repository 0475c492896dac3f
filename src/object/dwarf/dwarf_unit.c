#include "object/dwarf/dwarf_unit.h"

#include <dwarf.h>

#include "object/clones.h"
#include "object/demangle.h"
#include "object/dwarf/line_table.h"
#include "object/source_path.h"

#define MAX_NESTING 256 // bounds recursion on a damaged file

struct DwarfUnit {
    const DwarfContext *context;
    GArray *functions; // of AddressRange
    LineTable *lines;  // NULL if there are none
    size_t file_count;
    const char **paths; // by file index, made on first use
    const char *build_folder;
    GHashTable *declared_aliases; // a symbol's name to is_declared_alias()
    bool is_split;
    bool is_assembly;
    bool names_from_dwarf; // the symbols are mangled, in a scheme that has no demangler
};

// Types may hold methods, and functions may hold other functions or local types.
static bool may_hold_functions(int tag, bool types_have_methods)
{
    switch (tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_subprogram:
    case DW_TAG_lexical_block:
        return true;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return types_have_methods;
    default:
        return false;
    }
}

static void index_functions(DwarfUnit *unit, Dwarf_Die *parent, bool types_have_methods,
                            unsigned nesting)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || dwarf_child(parent, &entry) != 0)
        return;
    do {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram)
            address_ranges_add(unit->functions, &entry, unit->context->code);
        if (may_hold_functions(tag, types_have_methods))
            index_functions(unit, &entry, types_have_methods, nesting + 1);
    } while (dwarf_siblingof(&entry, &entry) == 0);
}

static bool is_written_in_c(Dwarf_Die *entry)
{
    int language = dwarf_srclang(entry);
    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

// These are newer than libdw 0.188.
enum {
    LANG_ZIG = 0x27,
    LANG_CPP17 = 0x2a,
    LANG_CPP20,
    LANG_C17,
    LANG_ASSEMBLY = 0x31,
    LANG_CPP23 = 0x3a,
    LANG_C23 = 0x3e
};

static bool is_written_in_assembly(Dwarf_Die *entry)
{
    return dwarf_srclang(entry) == DW_LANG_Mips_Assembler || dwarf_srclang(entry) == LANG_ASSEMBLY;
}

// Whether the unit's symbols are its functions' names, as they stand or once they are demangled.
static bool has_readable_symbols(Dwarf_Die *entry)
{
    static const int languages[] = {
        DW_LANG_C_plus_plus,
        DW_LANG_C_plus_plus_03,
        DW_LANG_C_plus_plus_11,
        DW_LANG_C_plus_plus_14,
        LANG_CPP17,
        LANG_CPP20,
        LANG_CPP23,
        LANG_C17,
        LANG_C23,
        DW_LANG_ObjC,
        DW_LANG_ObjC_plus_plus,
        DW_LANG_Rust,
        DW_LANG_D,
        DW_LANG_Go,
        LANG_ZIG,
    };
    int language = dwarf_srclang(entry);
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++) {
        if (language == languages[i])
            return true;
    }
    return language <= 0 || is_written_in_c(entry) || is_written_in_assembly(entry);
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Word fallback)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : fallback;
}

static const char *string_attribute(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static void read_lines(DwarfUnit *unit, Dwarf_Die *entry)
{
    const DwarfContext *context = unit->context;
    Dwarf_Word offset = number_attribute(entry, DW_AT_stmt_list, UINT64_MAX);
    if (offset >= cursor_left(&context->line_sections.lines))
        return;
    unit->lines = line_table_read(&context->line_sections, offset, context->code);
    unit->file_count = line_table_file_count(unit->lines);
    unit->paths = g_new0(const char *, unit->file_count);
    unit->build_folder = string_attribute(entry, DW_AT_comp_dir);
}

// Whether the unit is a skeleton. `split` then has no `cu` if its other half cannot be found.
static bool find_split(Dwarf_Die *entry, Dwarf_Die *split)
{
    uint8_t type = 0;
    *split = (Dwarf_Die){0};
    return dwarf_cu_info(entry->cu, NULL, &type, NULL, split, NULL, NULL, NULL) == 0 &&
           type == DW_UT_skeleton;
}

Dwarf_Die dwarf_unit_body(Dwarf_Die *entry)
{
    Dwarf_Die split;
    return find_split(entry, &split) && split.cu ? split : *entry;
}

const char *dwarf_unit_missing_file(Dwarf_Die *entry)
{
    Dwarf_Die split;
    if (!find_split(entry, &split) || split.cu)
        return NULL;
    const char *name = string_attribute(entry, DW_AT_dwo_name);
    return name ? name : string_attribute(entry, DW_AT_GNU_dwo_name);
}

DwarfUnit *dwarf_unit_new(Dwarf_Die *entry, const DwarfContext *context)
{
    DwarfUnit *unit = g_new0(DwarfUnit, 1);
    unit->context = context;
    unit->functions = g_array_new(false, false, sizeof(AddressRange));
    read_lines(unit, entry);

    Dwarf_Die body = dwarf_unit_body(entry);
    unit->declared_aliases = g_hash_table_new(NULL, NULL);
    unit->is_split = body.cu != entry->cu;
    unit->is_assembly = is_written_in_assembly(&body);
    unit->names_from_dwarf = !has_readable_symbols(&body);
    index_functions(unit, &body, !is_written_in_c(&body), 0);
    address_ranges_sort(unit->functions);
    return unit;
}

void dwarf_unit_free(DwarfUnit *unit)
{
    g_array_unref(unit->functions);
    g_hash_table_unref(unit->declared_aliases);
    line_table_free(unit->lines);
    g_free(unit->paths);
    g_free(unit);
}

static const char *file_path(DwarfUnit *unit, uint64_t index)
{
    if (!unit->paths || index >= unit->file_count)
        return NULL;
    if (unit->paths[index])
        return unit->paths[index];
    const LineFile *file = line_table_file(unit->lines, index);
    if (!file->name)
        return NULL;
    g_autofree char *path = source_path_join(unit->build_folder, file->folder, file->name);
    unit->paths[index] = g_string_chunk_insert_const(unit->context->strings, path);
    return unit->paths[index];
}

static const char *linkage_name(Dwarf_Die *entry)
{
    const char *symbol = string_attribute(entry, DW_AT_linkage_name);
    return symbol ? symbol : string_attribute(entry, DW_AT_MIPS_linkage_name);
}

static const char *keep_demangled(DwarfUnit *unit, const char *symbol)
{
    g_autofree char *demangled = demangle_symbol(symbol);
    return g_string_chunk_insert_const(unit->context->strings, demangled);
}

static const char *function_name(DwarfUnit *unit, Dwarf_Die *entry)
{
    const char *symbol = linkage_name(entry);
    const char *name = string_attribute(entry, DW_AT_name);
    if (symbol && !(name && unit->names_from_dwarf))
        return keep_demangled(unit, symbol);
    return name ? g_string_chunk_insert_const(unit->context->strings, name) : NULL;
}

// Whether the symbol is that of the function that the entry describes.
static bool is_symbol_of(const char *symbol, Dwarf_Die *entry)
{
    const char *linkage = linkage_name(entry);
    const char *name = linkage ? linkage : string_attribute(entry, DW_AT_name);
    if (!name)
        return false;
    size_t length = clone_base_length(name);
    if (length == clone_base_length(symbol) && strncmp(symbol, name, length) == 0)
        return true;
    if (linkage || symbol[0] != '_' || symbol[1] != 'Z')
        return false;
    // With -g1, and for gcc's static functions, the entry has only the name without its scopes.
    int bare_length = (int)strcspn(name, "<");
    g_autofree char *mangled = g_strdup_printf("%d%.*s", bare_length, bare_length, name);
    return strstr(symbol, mangled) != NULL;
}

static bool unit_defines(Dwarf_Die *member, const char *symbol)
{
    Dwarf_Die entry;
    if (!dwarf_diecu(member, &entry, NULL, NULL) || dwarf_child(&entry, &entry) != 0)
        return false;
    do {
        if (dwarf_tag(&entry) == DW_TAG_subprogram && !dwarf_hasattr(&entry, DW_AT_declaration) &&
            is_symbol_of(symbol, &entry))
            return true;
    } while (dwarf_siblingof(&entry, &entry) == 0);
    return false;
}

// Whether the symbol may be that of a function with source of its own, which was folded into the
// entry's. Otherwise it was only declared as an alias, as a module's init_module is.
static bool may_have_source(const DwarfUnit *unit, Dwarf_Die *entry, const char *symbol)
{
    if (g_str_has_prefix(symbol, "_Z") || symbol[clone_base_length(symbol)] != '\0')
        return true;
    // A compiler folds within one unit.
    if (!unit->context->is_linked)
        return unit_defines(entry, symbol);
    // A linker folds across them, and reading them all is slow. The name would be among the
    // strings, unless those are in other files or it is so short that GCC keeps it in its entry.
    Cursor strings = unit->context->line_sections.strings;
    size_t length = strlen(symbol);
    return unit->is_split || cursor_left(&strings) == 0 || length < sizeof(uint32_t) ||
           memmem(strings.at, cursor_left(&strings), symbol, length + 1);
}

static bool is_declared_alias(DwarfUnit *unit, Dwarf_Die *entry, const char *symbol)
{
    void *answer = NULL;
    if (!g_hash_table_lookup_extended(unit->declared_aliases, symbol, NULL, &answer)) {
        answer = GINT_TO_POINTER(!may_have_source(unit, entry, symbol));
        g_hash_table_insert(unit->declared_aliases, (void *)symbol, answer);
    }
    return answer != NULL;
}

// NULL if the symbol table's choice is to stand, since DWARF's name may lack its scope. Where
// symbols share the code, the lines are those of one function, so the name must be that one's.
static const char *real_function_name(DwarfUnit *unit, Dwarf_Die *entry, const Symbol *symbol)
{
    if (unit->names_from_dwarf)
        return function_name(unit, entry);
    size_t count = 0;
    const SymbolAlias *aliases =
        symbol ? symbol_table_aliases(unit->context->symbols, symbol->origin, &count) : NULL;
    if (count == 0 || is_symbol_of(symbol->name, entry) ||
        is_declared_alias(unit, entry, symbol->name))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (is_symbol_of(aliases[i].name, entry))
            return keep_demangled(unit, aliases[i].name);
    }
    return NULL;
}

// Whether functions of different names share the symbol's code.
static bool may_be_folded(const DwarfUnit *unit, const Symbol *symbol)
{
    size_t count = 0;
    const SymbolAlias *aliases =
        symbol_table_aliases(unit->context->symbols, symbol->origin, &count);
    g_autofree char *own = count > 0 ? demangle_symbol(symbol->name) : NULL;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *other = demangle_symbol(aliases[i].name);
        if (!g_str_equal(own, other))
            return true;
    }
    return false;
}

// A function that claims address 0 was discarded, unless the symbol table has its like there.
static bool was_discarded(const DwarfUnit *unit, const AddressRange *function)
{
    if (function->start > 0)
        return false;
    const Symbol *symbol = symbol_table_find(unit->context->symbols, 0);
    if (!symbol || symbol->function_end != function->end)
        return true;
    Dwarf_Die entry = function->entry;
    const char *name = string_attribute(&entry, DW_AT_name);
    return name && !g_str_has_prefix(symbol->name, "_Z") && !strcasestr(symbol->name, name);
}

// Whether a range of the unit's that starts at 0 stands for discarded code.
static bool is_discarded_range(const DwarfUnit *unit, uint64_t end)
{
    bool any_kept = false;
    bool any_discarded = false;
    bool ends_like_discarded = false;
    for (unsigned i = 0; i < unit->functions->len; i++) {
        const AddressRange *function = &g_array_index(unit->functions, AddressRange, i);
        if (function->start > 0)
            break;
        bool discarded = was_discarded(unit, function);
        if (!discarded && function->end == end)
            return false;
        any_kept |= !discarded;
        any_discarded |= discarded;
        ends_like_discarded |= discarded && function->end == end;
    }
    return any_kept ? ends_like_discarded : any_discarded;
}

static bool find_inlined_call(Dwarf_Die *scope, uint64_t address, unsigned nesting, Dwarf_Die *call)
{
    Dwarf_Die entry;
    if (nesting > MAX_NESTING || dwarf_child(scope, &entry) != 0)
        return false;
    do {
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&entry, address) > 0) {
            *call = entry;
            return true;
        }
        // A block's own ranges may be missing, or leave out some of its children's.
        if (tag == DW_TAG_lexical_block && find_inlined_call(&entry, address, nesting + 1, call))
            return true;
    } while (dwarf_siblingof(&entry, &entry) == 0);
    return false;
}

// Of several entries for the same code, the one that the symbol table chose is preferred.
static AddressRange *find_function(const DwarfUnit *unit, uint64_t address, const Symbol *symbol)
{
    AddressRange *first = NULL;
    for (AddressRange *next = NULL; (next = address_ranges_find(unit->functions, address, next));) {
        if (first && next->start != first->start)
            break;
        if (was_discarded(unit, next))
            continue;
        if (first && symbol && is_symbol_of(symbol->name, &next->entry))
            return next;
        first = first ? first : next;
    }
    return first;
}

uint32_t dwarf_unit_lookup(DwarfUnit *unit, uint64_t address, const AddressRange *unit_range,
                           SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    if (unit_range->start == 0 && is_discarded_range(unit, unit_range->end))
        return 0;
    const Symbol *symbol = symbol_table_find(unit->context->symbols, address);
    AddressRange *function = find_function(unit, address, symbol);
    int declared = 0;
    if (function && dwarf_decl_line(&function->entry, &declared) != 0)
        declared = 0;

    const LineRow *row =
        unit->lines ? line_table_find(unit->lines, address, unit_range->end, declared) : NULL;
    SourceFrame place = {0};
    if (row)
        place = (SourceFrame){.file = file_path(unit, row->file), .line = row->line};
    if (!function) {
        // With lines alone, as from clang -g1, nothing tells which of the functions they are of.
        if (symbol && !unit->is_assembly && may_be_folded(unit, symbol))
            return 0;
        frames[0] = place;
        return row != NULL;
    }

    Dwarf_Die scopes[IMAGE_MAX_INLINE_DEPTH + 1] = {function->entry};
    uint32_t depth = 1;
    while (depth <= IMAGE_MAX_INLINE_DEPTH &&
           find_inlined_call(&scopes[depth - 1], address, 0, &scopes[depth]))
        depth++;

    // Each scope is at the place where the one inside it was called.
    uint32_t count = 0;
    for (uint32_t i = depth; i-- > 0;) {
        place.function =
            i > 0 ? function_name(unit, &scopes[i]) : real_function_name(unit, scopes, symbol);
        if (i < IMAGE_MAX_INLINE_DEPTH && (place.function || i == 0))
            frames[count++] = place;
        place.file = file_path(unit, number_attribute(&scopes[i], DW_AT_call_file, UINT64_MAX));
        place.line = number_attribute(&scopes[i], DW_AT_call_line, 0);
    }
    return count;
}

void dwarf_unit_list_lines(const DwarfUnit *unit, GArray *addresses)
{
    if (unit->lines)
        line_table_list_addresses(unit->lines, addresses);
}
