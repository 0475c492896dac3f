#include "expr/scope.h"

#include <string.h>

#include "arch/isa.h"

// Damaged types may make a record its own anonymous member many times over.
#define MAX_MEMBERS 4096

// Returns how many addresses have a symbol of that name: 0, 1, or 2 for more.
static unsigned find_symbol(const Scope *scope, const char *name, uint64_t *address)
{
    unsigned count = 0;
    for (guint i = 0; i < scope->symbols->len && count < 2; i++) {
        const RawSymbol *symbol = &g_array_index(scope->symbols, RawSymbol, i);
        if (strcmp(symbol->name, name) != 0 || (count && symbol->address == *address))
            continue;
        *address = symbol->address;
        count++;
    }
    return count;
}

bool scope_has_symbol(const Scope *scope, const char *name)
{
    return find_symbol(scope, name, &(uint64_t){0}) > 0;
}

bool scope_find_variable(const Scope *scope, const char *name, ProgramStep *step, TypeId *type,
                         GError **error)
{
    TypedVariable variable = {0};
    if (scope->types && !scope->types->find_variable(scope->types, name, &variable))
        variable = (TypedVariable){0};
    uint64_t address = variable.address;
    unsigned count = find_symbol(scope, variable.symbol ? variable.symbol : name, &address);
    if (count == 0 && !address)
        return error_set(error, ERROR_UNAVAILABLE,
                         "%s has no variable '%s'; a macro or a function will not do, and a "
                         "register's name starts with $",
                         scope->path, name);
    if (count > 1)
        return error_set(error, ERROR_USAGE,
                         "%s has several variables called '%s'; start from another one",
                         scope->path, name);
    *step = (ProgramStep){address < scope->fixed_below ? OP_CONSTANT : OP_ADDRESS, address};
    *type = variable.type;
    return true;
}

typedef struct {
    const char *name;
    ProgramStep step;
} KnownRegister;

static void add_register(GArray *all, const char *name, Operation operation, unsigned operand)
{
    KnownRegister known = {name, {operation, operand}};
    if (name)
        g_array_append_val(all, known);
}

static GArray *list_registers(const Scope *scope)
{
    const Arch *arch = scope->arch;
    if (arch->narrower && scope->word_bytes < arch->word_bytes)
        arch = arch->narrower;
    GArray *all = g_array_new(false, false, sizeof(KnownRegister));
    add_register(all, "cpu", OP_CPU, 0);
    add_register(all, scope->has_argument ? "it" : NULL, OP_ARGUMENT, 0);
    for (const TaskRegister *each = arch->task_registers; each->name; each++)
        add_register(all, each->name, OP_REGISTER, each->place);
    add_register(all, "sp", OP_REGISTER, REG_SP);
    unsigned count =
        MIN(isa_info(arch->isa)->general_count, arch->register_count - arch->first_general);
    for (unsigned number = 0; number < count; number++) {
        for (unsigned spelling = 0; spelling < 2; spelling++) {
            const char *name = arch->registers[arch->first_general + number].names[spelling];
            if (g_strcmp0(name, "sp") != 0)
                add_register(all, name, OP_GENERAL, number);
        }
    }
    return all;
}

bool scope_find_register(const Scope *scope, const char *name, ProgramStep *step, GError **error)
{
    g_autoptr(GArray) all = list_registers(scope);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < all->len; i++) {
        const KnownRegister *known = &g_array_index(all, KnownRegister, i);
        *step = known->step;
        if (g_ascii_strcasecmp(known->name, name) == 0)
            return true;
        g_string_append_printf(names, "%s$%s", i ? ", " : "", known->name);
    }
    return error_set(error, ERROR_USAGE, "there is no register $%s on %s; choose from %s", name,
                     scope->arch->name, names->str);
}

// Outer members come first, as they hide inner ones.
static GArray *flatten(TypeSource *types, const Type *record)
{
    GArray *members = g_array_new(false, false, sizeof(TypeMember));
    types->list_members(types, record, members);
    for (guint i = 0; i < members->len && members->len < MAX_MEMBERS; i++) {
        TypeMember outer = g_array_index(members, TypeMember, i);
        Type inner = outer.name ? (Type){0} : types->describe(types, outer.type);
        guint first = members->len;
        if (inner.kind == TYPE_RECORD)
            types->list_members(types, &inner, members);
        for (guint k = first; k < members->len; k++)
            g_array_index(members, TypeMember, k).offset += outer.offset;
    }
    return members;
}

char *scope_list_members(const Scope *scope, const Type *record)
{
    g_autoptr(GArray) members = flatten(scope->types, record);
    GString *names = g_string_new(NULL);
    for (guint i = 0; i < members->len; i++) {
        const char *name = g_array_index(members, TypeMember, i).name;
        if (name)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
    if (names->len == 0)
        g_string_printf(names, "none that %s lists (build all of it with -g)", scope->path);
    return g_string_free(names, false);
}

bool scope_find_member(const Scope *scope, const Type *record, const char *name, TypeMember *member,
                       GError **error)
{
    g_autoptr(GArray) members = flatten(scope->types, record);
    for (guint i = 0; i < members->len; i++) {
        *member = g_array_index(members, TypeMember, i);
        if (g_strcmp0(member->name, name) == 0)
            return !member->is_bit_field ||
                   error_set(error, ERROR_USAGE, "'%s' is a bit field, which qprof cannot read",
                             name);
    }
    g_autofree char *names = scope_list_members(scope, record);
    return error_set(error, ERROR_USAGE, "%s has no member '%s'; it has %s",
                     record->name ? record->name : "that struct", name, names);
}
