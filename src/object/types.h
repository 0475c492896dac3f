// The types of a file's variables, whichever format describes them. Typedefs and qualifiers are
// looked through.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// The source's own number for a type. 0 is void.
typedef uint64_t TypeId;

// Typedefs, qualifiers, dimensions and anonymous members nest no deeper. Damaged ones may loop.
#define TYPE_MAX_NESTING 32

typedef enum {
    TYPE_VOID,
    TYPE_INTEGER, // or an enumeration
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_RECORD, // a struct, a union or a class
    TYPE_OTHER,
} TypeKind;

typedef struct {
    TypeKind kind;
    TypeId id;
    const char *name; // may be NULL
    uint64_t size;    // of an integer or a record
    bool is_signed;
    TypeId target;  // of a pointer or an array
    uint64_t count; // of an array's elements; 0 if unknown
} Type;

typedef struct {
    const char *name; // NULL for an anonymous record or a base class, whose members count too
    TypeId type;
    uint64_t offset;
    bool is_bit_field;
} TypeMember;

typedef struct {
    TypeId type;
    const char *symbol; // its name in the symbol table, if that is another; or NULL
    uint64_t address;   // 0 if only the symbol table tells
} TypedVariable;

// Names may have scopes, as in Kernel::Thread. Strings live as long as the source.
typedef struct TypeSource TypeSource;
struct TypeSource {
    bool (*find_variable)(TypeSource *source, const char *name, TypedVariable *variable);
    // A record's tag, or unless `is_tag` a typedef too. 0 if there is none.
    TypeId (*find_type)(TypeSource *source, const char *name, bool is_tag);
    Type (*describe)(TypeSource *source, TypeId id);
    // Appends TypeMembers.
    void (*list_members)(TypeSource *source, const Type *record, GArray *members);
};

// `types` is NULL if the file has none, and lasts only for the call.
typedef void (*TypeVisitor)(void *context, TypeSource *types);
