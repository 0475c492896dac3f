#include "object/elf/packed_module.h"

#include <errno.h>
#include <lzma.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "host/memory_file.h"
#include "object/elf/expansion.h"

#define CHUNK_BYTES 65536
#define MAX_UNPACKED_BYTES (UINT64_C(2) << 30)

typedef struct {
    int from;
    off_t position; // in `from`
    int to;
    uint64_t total;
    uint64_t limit;
    uint8_t in[CHUNK_BYTES];
    uint8_t out[CHUNK_BYTES];
} Transfer;

// 0 at the end, and on failure.
static size_t take(Transfer *transfer)
{
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(transfer->from, transfer->in, CHUNK_BYTES, transfer->position));
    transfer->position += MAX(got, 0);
    return got > 0 ? got : 0;
}

static bool give(Transfer *transfer, size_t size)
{
    transfer->total += size;
    return transfer->total <= transfer->limit &&
           write(transfer->to, transfer->out, size) == (ssize_t)size;
}

static bool unpack_xz(Transfer *transfer)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_UNPACKED_BYTES, 0);
    while (status == LZMA_OK) {
        if (stream.avail_in == 0) {
            stream.next_in = transfer->in;
            stream.avail_in = take(transfer);
        }
        stream.next_out = transfer->out;
        stream.avail_out = CHUNK_BYTES;
        status = lzma_code(&stream, LZMA_RUN);
        if (!give(transfer, CHUNK_BYTES - stream.avail_out))
            status = LZMA_MEM_ERROR;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

static bool unpack_zstd(Transfer *transfer)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {.src = transfer->in};
    bool ended = false;
    for (bool going = stream != NULL; going && !ended;) {
        if (in.pos == in.size)
            in = (ZSTD_inBuffer){.src = transfer->in, .size = take(transfer)};
        ZSTD_outBuffer out = {.dst = transfer->out, .size = CHUNK_BYTES};
        size_t left = ZSTD_decompressStream(stream, &out, &in);
        going = !ZSTD_isError(left) && (in.size > 0 || out.pos > 0) && give(transfer, out.pos);
        ended = going && left == 0;
    }
    ZSTD_freeDStream(stream);
    return ended;
}

static bool unpack_gzip(Transfer *transfer)
{
    const int gzip_header = 16;
    z_stream stream = {0};
    int status = inflateInit2(&stream, MAX_WBITS + gzip_header);
    while (status == Z_OK) {
        if (stream.avail_in == 0) {
            stream.next_in = transfer->in;
            stream.avail_in = take(transfer);
        }
        stream.next_out = transfer->out;
        stream.avail_out = CHUNK_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        if (!give(transfer, CHUNK_BYTES - stream.avail_out))
            status = Z_MEM_ERROR;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

typedef struct {
    const char *ending;
    bool (*unpack)(Transfer *transfer);
} Format;

static const Format *format_of(const char *path)
{
    static const Format formats[] = {
        {".ko.xz", unpack_xz}, {".ko.zst", unpack_zstd}, {".ko.gz", unpack_gzip}};
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_str_has_suffix(path, formats[i].ending))
            return &formats[i];
    }
    return NULL;
}

size_t packed_module_suffix_length(const char *path)
{
    const Format *format = format_of(path);
    return format ? strlen(format->ending) - strlen(".ko") : 0;
}

static int unpack(const char *path, int fd, off_t position, bool (*method)(Transfer *),
                  GError **error)
{
    g_autofree Transfer *transfer = g_new0(Transfer, 1);
    struct stat status = {0};
    fstat(fd, &status);
    transfer->from = fd;
    transfer->position = position;
    transfer->limit = MIN(expansion_limit(status.st_size), MAX_UNPACKED_BYTES);
    transfer->to = memory_file_create("qprof-module");
    if (transfer->to < 0) {
        error_set(error, ERROR_FAILED, "cannot decompress %s: %s", path, g_strerror(errno));
        return -1;
    }
    if (method(transfer))
        return transfer->to;
    close(transfer->to);
    error_set(
        error, ERROR_FAILED, "cannot decompress %s: %s", path,
        transfer->total > transfer->limit
            ? "it comes to " EXPANSION_TEXT " or over 2 GiB; if it is not damaged, unpack it"
            : "it is cut short, damaged, or not in the format that its name says; copy it again");
    return -1;
}

int packed_module_unpack(const char *path, int fd, GError **error)
{
    return unpack(path, fd, 0, format_of(path)->unpack, error);
}

int packed_xz_unpack(const char *name, int fd, off_t position, GError **error)
{
    return unpack(name, fd, position, unpack_xz, error);
}
