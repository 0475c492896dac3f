#include "object/dwarf/dwarf_types.h"

#include <dwarf.h>
#include <string.h>

// A build has types in nearly all of its units, or in none.
#define UNITS_TO_PROBE 64

// DWARF has one entry for all of an array's dimensions.
typedef struct {
    Dwarf_Die die;
    unsigned dimension;
} Entry;

typedef struct {
    TypeSource source;
    Dwarf *dwarf;
    GArray *entries; // of Entry, from id 1 on
} DwarfTypes;

typedef enum {
    WANT_VARIABLE,
    WANT_TAG,
    WANT_TYPE,
    WANT_DEFINITION, // of a record, in whichever namespace
} Want;

static TypeId id_of(DwarfTypes *types, const Dwarf_Die *die, unsigned dimension)
{
    Entry entry = {*die, dimension};
    g_array_append_val(types->entries, entry);
    return types->entries->len;
}

static bool follow(Dwarf_Die *die, unsigned attribute_name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute_name, &attribute), target) != NULL;
}

static TypeId type_of(DwarfTypes *types, Dwarf_Die *die)
{
    Dwarf_Die type;
    return follow(die, DW_AT_type, &type) ? id_of(types, &type, 0) : 0;
}

static bool read_number(Dwarf_Die *die, unsigned attribute_name, uint64_t *number)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, attribute_name, &attribute), number) == 0;
}

// The operand of an attribute that is one operation, or 0.
static uint64_t read_operand(Dwarf_Die *die, unsigned attribute_name, unsigned atom)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(die, attribute_name, &attribute), &operations, &count) != 0)
        return 0;
    return count == 1 && operations->atom == atom ? operations->number : 0;
}

static bool is_record(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_class_type;
}

static bool is_wanted(Dwarf_Die *die, int tag, Want want)
{
    // Before DWARF 5, a class's static variable is a member that is only declared.
    if (want == WANT_VARIABLE)
        return (tag == DW_TAG_variable ||
                (tag == DW_TAG_member && dwarf_hasattr(die, DW_AT_declaration))) &&
               dwarf_hasattr_integrate(die, DW_AT_type);
    return is_record(tag) ? !dwarf_hasattr(die, DW_AT_declaration)
                          : want == WANT_TYPE && tag == DW_TAG_typedef;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
static bool search_scope(Dwarf_Die *scope, const char *name, Want want, unsigned depth,
                         Dwarf_Die *found)
{
    const char *inner = want == WANT_DEFINITION ? NULL : strstr(name, "::");
    size_t length = inner ? (size_t)(inner - name) : strlen(name);
    Dwarf_Die die;
    if (depth == TYPE_MAX_NESTING || dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool is_namespace = tag == DW_TAG_namespace;
        if (is_namespace && (want == WANT_DEFINITION || !dwarf_diename(&die)) &&
            search_scope(&die, name, want, depth + 1, found))
            return true;
        if (!(inner ? is_namespace || is_record(tag) : is_wanted(&die, tag, want)))
            continue;
        const char *own = dwarf_diename(&die);
        if (!own || strncmp(own, name, length) != 0 || own[length] != '\0')
            continue;
        *found = die;
        if (!inner || search_scope(&die, inner + 2, want, depth + 1, found))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static bool next_unit(const DwarfTypes *types, Dwarf_CU **unit, Dwarf_Die *root)
{
    uint8_t kind;
    Dwarf_Die split;
    if (dwarf_get_units(types->dwarf, *unit, unit, NULL, &kind, root, &split) != 0)
        return false;
    if (kind == DW_UT_skeleton && split.cu)
        *root = split;
    return true;
}

static bool search(const DwarfTypes *types, const char *name, Want want, Dwarf_Die *found)
{
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; next_unit(types, &unit, &root);) {
        if (root.cu && search_scope(&root, name, want, 0, found))
            return true;
    }
    return false;
}

static bool find_variable(TypeSource *source, const char *name, TypedVariable *variable)
{
    DwarfTypes *types = (DwarfTypes *)source;
    Dwarf_Die die;
    if (!search(types, name, WANT_VARIABLE, &die))
        return false;
    Dwarf_Attribute attribute;
    *variable = (TypedVariable){
        type_of(types, &die),
        dwarf_formstring(dwarf_attr_integrate(&die, DW_AT_linkage_name, &attribute)),
        read_operand(&die, DW_AT_location, DW_OP_addr),
    };
    return true;
}

static TypeId find_type(TypeSource *source, const char *name, bool is_tag)
{
    DwarfTypes *types = (DwarfTypes *)source;
    Dwarf_Die die;
    return search(types, name, is_tag ? WANT_TAG : WANT_TYPE, &die) ? id_of(types, &die, 0) : 0;
}

static Type describe_array(DwarfTypes *types, Entry array)
{
    Type type = {TYPE_ARRAY};
    unsigned dimensions = 0;
    Dwarf_Die range;
    for (int end = dwarf_child(&array.die, &range); !end; end = dwarf_siblingof(&range, &range)) {
        if (dimensions++ == array.dimension && !read_number(&range, DW_AT_count, &type.count) &&
            read_number(&range, DW_AT_upper_bound, &type.count))
            type.count++;
    }
    type.target = array.dimension + 1 < dimensions ? id_of(types, &array.die, array.dimension + 1)
                                                   : type_of(types, &array.die);
    return type;
}

static Type describe_number(Dwarf_Die *die)
{
    uint64_t encoding = DW_ATE_unsigned;
    read_number(die, DW_AT_encoding, &encoding);
    bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    Type type = {encoding == DW_ATE_float ? TYPE_OTHER : TYPE_INTEGER, .name = dwarf_diename(die),
                 .is_signed = is_signed};
    read_number(die, DW_AT_byte_size, &type.size);
    return type;
}

static Type describe_record(DwarfTypes *types, Dwarf_Die *die)
{
    Type type = {TYPE_RECORD, .name = dwarf_diename(die)};
    Dwarf_Die definition;
    if (follow(die, DW_AT_signature, &definition) ||
        (type.name && dwarf_hasattr(die, DW_AT_declaration) &&
         search(types, type.name, WANT_DEFINITION, &definition)))
        *die = definition;
    type.id = id_of(types, die, 0);
    read_number(die, DW_AT_byte_size, &type.size);
    return type;
}

static Type describe(TypeSource *source, TypeId id)
{
    DwarfTypes *types = (DwarfTypes *)source;
    if (id == 0)
        return (Type){TYPE_VOID};
    Entry entry = g_array_index(types->entries, Entry, id - 1);
    int peeled = dwarf_peel_type(&entry.die, &entry.die);
    if (peeled != 0)
        return (Type){peeled > 0 ? TYPE_VOID : TYPE_OTHER};
    int tag = dwarf_tag(&entry.die);
    if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
        return describe_number(&entry.die);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type)
        return (Type){TYPE_POINTER, .target = type_of(types, &entry.die)};
    if (tag == DW_TAG_array_type)
        return describe_array(types, entry);
    return is_record(tag) ? describe_record(types, &entry.die) : (Type){TYPE_OTHER};
}

static void list_members(TypeSource *source, const Type *record, GArray *members)
{
    DwarfTypes *types = (DwarfTypes *)source;
    Dwarf_Die parent = g_array_index(types->entries, Entry, record->id - 1).die;
    Dwarf_Die die;
    for (int end = dwarf_child(&parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        // A static member and a virtual base have no fixed place in the record.
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&die, DW_AT_declaration) || dwarf_hasattr(&die, DW_AT_virtuality))
            continue;
        TypeMember member = {
            dwarf_diename(&die),
            type_of(types, &die),
            read_operand(&die, DW_AT_data_member_location, DW_OP_plus_uconst),
            dwarf_hasattr(&die, DW_AT_bit_size),
        };
        g_array_append_val(members, member);
    }
}

TypeSource *dwarf_types_new(Dwarf *dwarf)
{
    DwarfTypes *types = g_new(DwarfTypes, 1);
    *types = (DwarfTypes){{find_variable, find_type, describe, list_members},
                          dwarf,
                          g_array_new(false, false, sizeof(Entry))};
    return &types->source;
}

bool dwarf_types_any(TypeSource *source)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    for (unsigned probed = 0;
         probed < UNITS_TO_PROBE && next_unit((DwarfTypes *)source, &unit, &root);) {
        if (!root.cu || dwarf_srclang(&root) == DW_LANG_Mips_Assembler)
            continue;
        probed++;
        Dwarf_Die die;
        for (int end = dwarf_child(&root, &die); !end; end = dwarf_siblingof(&die, &die)) {
            if (dwarf_tag(&die) == DW_TAG_base_type)
                return true;
        }
    }
    return false;
}

void dwarf_types_free(TypeSource *source)
{
    g_array_unref(((DwarfTypes *)source)->entries);
    g_free(source);
}
