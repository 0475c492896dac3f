#include "export/protobuf.h"

#define LENGTH_DELIMITED 2

void proto_varint(GString *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(message, (char)(value | 0x80));
    g_string_append_c(message, (char)value);
}

void proto_number(GString *message, unsigned field, uint64_t value)
{
    proto_varint(message, field << 3);
    proto_varint(message, value);
}

void proto_bytes(GString *message, unsigned field, const char *bytes, size_t size)
{
    proto_varint(message, field << 3 | LENGTH_DELIMITED);
    proto_varint(message, size);
    g_string_append_len(message, bytes, (gssize)size);
}

void proto_nest(GString *message, unsigned field, GString *inner)
{
    proto_bytes(message, field, inner->str, inner->len);
    g_string_truncate(inner, 0);
}
