// What the names in an expression mean: one file's variables and types, and one CPU's registers.
#pragma once

#include "base/error.h"
#include "expr/program.h"
#include "object/raw_symbol.h"
#include "object/types.h"

typedef struct {
    const char *path;
    const Arch *arch;
    unsigned word_bytes;
    const GArray *symbols; // of RawSymbol
    TypeSource *types;     // may be NULL
    // Symbols below this are offsets into each CPU's own area, and do not move with the file.
    uint64_t fixed_below;
    bool has_argument; // as $it
} Scope;

bool scope_has_symbol(const Scope *scope, const char *name);

// Gives the step that pushes its address. Its type is 0 if the file does not say. Fails with
// ERROR_UNAVAILABLE if the file has no such name.
bool scope_find_variable(const Scope *scope, const char *name, ProgramStep *step, TypeId *type,
                         GError **error);

bool scope_find_register(const Scope *scope, const char *name, ProgramStep *step, GError **error);

// Their names, with commas between. The caller frees it.
char *scope_list_members(const Scope *scope, const Type *record);

// Also looks into anonymous members and base classes. The error lists the members that there are.
bool scope_find_member(const Scope *scope, const Type *record, const char *name, TypeMember *member,
                       GError **error);
