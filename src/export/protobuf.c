#include "export/protobuf.h"

#include <zlib.h>

#include "base/error.h"

#define LENGTH_DELIMITED 2
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

struct Gzip {
    z_stream stream;
    FILE *out;
};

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

Gzip *gzip_new(FILE *out)
{
    Gzip *gzip = g_new0(Gzip, 1);
    gzip->out = out;
    if (deflateInit2(&gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        error_out_of_memory();
    return gzip;
}

static void pump(Gzip *gzip, int flush)
{
    Bytef buffer[1 << 14];
    do {
        gzip->stream.next_out = buffer;
        gzip->stream.avail_out = sizeof buffer;
        deflate(&gzip->stream, flush);
        fwrite(buffer, 1, sizeof buffer - gzip->stream.avail_out, gzip->out);
    } while (gzip->stream.avail_out == 0);
    gzip->stream.next_out = NULL;
}

void gzip_take(Gzip *gzip, GString *bytes)
{
    gzip->stream.next_in = (Bytef *)bytes->str;
    gzip->stream.avail_in = (uInt)bytes->len;
    pump(gzip, Z_NO_FLUSH);
    g_string_truncate(bytes, 0);
}

void gzip_finish(Gzip *gzip)
{
    pump(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    g_free(gzip);
}
