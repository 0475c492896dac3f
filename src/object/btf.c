#include "object/btf.h"

#include "base/cursor.h"

#define MAGIC 0xeb9f
#define VERSION 1
#define INTEGER_SIGNED (1U << 24)
#define INTEGER_BITS 0xffU

typedef enum {
    KIND_INTEGER = 1,
    KIND_POINTER,
    KIND_ARRAY,
    KIND_STRUCT,
    KIND_UNION,
    KIND_ENUM,
    KIND_FORWARD,
    KIND_TYPEDEF,
    KIND_VOLATILE,
    KIND_CONST,
    KIND_RESTRICT,
    KIND_FUNCTION,
    KIND_PROTOTYPE,
    KIND_VARIABLE,
    KIND_SECTION,
    KIND_FLOAT,
    KIND_DECLARATION_TAG,
    KIND_TYPE_TAG,
    KIND_ENUM_64,
    KIND_COUNT,
} Kind;

// The bytes that follow a record's head: once, and for each of its items.
static const struct {
    uint8_t fixed, each;
} tails[KIND_COUNT] = {
    [KIND_INTEGER] = {4},     [KIND_ARRAY] = {12},      [KIND_STRUCT] = {0, 12},
    [KIND_UNION] = {0, 12},   [KIND_ENUM] = {0, 8},     [KIND_PROTOTYPE] = {0, 8},
    [KIND_VARIABLE] = {4},    [KIND_SECTION] = {0, 12}, [KIND_DECLARATION_TAG] = {4},
    [KIND_ENUM_64] = {0, 12},
};

typedef struct {
    TypeSource source;
    Cursor records;
    Cursor strings;
    GArray *offsets; // of uint32_t: where the record of each type begins, from id 1 on
} Btf;

typedef struct {
    uint32_t name;
    Kind kind; // 0 for none
    bool flag;
    uint32_t size_or_type;
    Cursor tail;
} Record;

static Record read_record(Cursor *in)
{
    Record record = {.name = cursor_u32(in)};
    uint32_t info = cursor_u32(in);
    Kind kind = info >> 24 & 0x7f;
    record.flag = info >> 31;
    record.size_or_type = cursor_u32(in);
    if (kind == 0 || kind >= KIND_COUNT)
        cursor_fail(in);
    else
        record.tail = cursor_take(in, tails[kind].fixed + tails[kind].each * (info & 0xffffff));
    record.kind = in->failed ? 0 : kind;
    return record;
}

static Record record_of(const Btf *btf, TypeId id)
{
    if (id == 0 || id > btf->offsets->len)
        return (Record){0};
    Cursor in = btf->records;
    cursor_bytes(&in, g_array_index(btf->offsets, uint32_t, id - 1));
    return read_record(&in);
}

// NULL if it is empty.
static const char *string_at(const Btf *btf, uint32_t offset)
{
    Cursor in = btf->strings;
    cursor_bytes(&in, offset);
    const char *text = cursor_string(&in);
    return *text ? text : NULL;
}

static TypeId find(const Btf *btf, const char *name, uint32_t kinds)
{
    for (TypeId id = 1; id <= btf->offsets->len; id++) {
        Record record = record_of(btf, id);
        if ((kinds >> record.kind & 1) && g_strcmp0(string_at(btf, record.name), name) == 0)
            return id;
    }
    return 0;
}

static bool find_variable(TypeSource *source, const char *name, TypedVariable *variable)
{
    const Btf *btf = (Btf *)source;
    TypeId id = find(btf, name, 1U << KIND_VARIABLE);
    *variable = (TypedVariable){record_of(btf, id).size_or_type};
    return id != 0;
}

static TypeId find_type(TypeSource *source, const char *name, bool is_tag)
{
    return find((Btf *)source, name,
                1U << KIND_STRUCT | 1U << KIND_UNION | (is_tag ? 0 : 1U << KIND_TYPEDEF));
}

static bool is_alias(Kind kind)
{
    return (kind >= KIND_TYPEDEF && kind <= KIND_RESTRICT) || kind == KIND_TYPE_TAG;
}

static Type describe(TypeSource *source, TypeId id)
{
    const Btf *btf = (Btf *)source;
    for (unsigned i = 0; i < TYPE_MAX_NESTING && is_alias(record_of(btf, id).kind); i++)
        id = record_of(btf, id).size_or_type;
    Record record = record_of(btf, id);
    const char *name = record.kind ? string_at(btf, record.name) : NULL;
    switch (record.kind) {
    case KIND_INTEGER: {
        uint32_t encoding = cursor_u32(&record.tail);
        bool whole = (encoding & INTEGER_BITS) == 8 * (uint64_t)record.size_or_type;
        return (Type){whole ? TYPE_INTEGER : TYPE_OTHER, id, name, record.size_or_type,
                      encoding & INTEGER_SIGNED};
    }
    case KIND_ENUM:
    case KIND_ENUM_64:
        return (Type){TYPE_INTEGER, id, name, record.size_or_type, record.flag};
    case KIND_POINTER:
        return (Type){TYPE_POINTER, id, .target = record.size_or_type};
    case KIND_ARRAY: {
        Type array = {TYPE_ARRAY, id, .target = cursor_u32(&record.tail)};
        cursor_u32(&record.tail); // the type of its index
        array.count = cursor_u32(&record.tail);
        return array;
    }
    case KIND_FORWARD:
        id = name ? find_type(source, name, true) : 0;
        return (Type){TYPE_RECORD, id, name, record_of(btf, id).size_or_type};
    case KIND_STRUCT:
    case KIND_UNION:
        return (Type){TYPE_RECORD, id, name, record.size_or_type};
    default:
        return (Type){id ? TYPE_OTHER : TYPE_VOID, id, name};
    }
}

static void list_members(TypeSource *source, const Type *type, GArray *members)
{
    const Btf *btf = (Btf *)source;
    Record record = record_of(btf, type->id);
    while (cursor_left(&record.tail) > 0) {
        TypeMember member = {string_at(btf, cursor_u32(&record.tail))};
        member.type = cursor_u32(&record.tail);
        // With the flag, the top byte is a bit field's width.
        uint32_t bits = cursor_u32(&record.tail);
        member.is_bit_field = bits % 8 != 0 || (record.flag && bits >> 24);
        member.offset = (record.flag ? bits & 0xffffff : bits) / 8;
        g_array_append_val(members, member);
    }
}

static Cursor take_part(Cursor *header, Cursor body)
{
    cursor_bytes(&body, cursor_u32(header));
    return cursor_take(&body, cursor_u32(header));
}

TypeSource *btf_open(const uint8_t *bytes, size_t size)
{
    Cursor header = cursor_over(bytes, size);
    Cursor body = header;
    if (cursor_u16(&header) != MAGIC || cursor_u8(&header) != VERSION)
        return NULL;
    cursor_u8(&header); // flags
    cursor_bytes(&body, cursor_u32(&header));
    Btf *btf = g_new(Btf, 1);
    *btf = (Btf){{find_variable, find_type, describe, list_members},
                 .offsets = g_array_new(false, false, sizeof(uint32_t))};
    btf->records = take_part(&header, body);
    btf->strings = take_part(&header, body);
    Cursor in = btf->records;
    while (cursor_left(&in) > 0) {
        uint32_t offset = in.at - btf->records.at;
        g_array_append_val(btf->offsets, offset);
        read_record(&in);
    }
    if (!header.failed && !in.failed && !btf->strings.failed)
        return &btf->source;
    btf_free(&btf->source);
    return NULL;
}

void btf_free(TypeSource *source)
{
    if (source)
        g_array_unref(((Btf *)source)->offsets);
    g_free(source);
}
