#include "export/gzip.h"

#include <zlib.h>

#include "base/error.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

struct Gzip {
    z_stream stream;
    FILE *out;
};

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
