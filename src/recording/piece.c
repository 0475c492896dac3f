#include "recording/piece.h"

#include <errno.h>
#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

enum {
    FILE_HEADER_BYTES = FORMAT_MAGIC_BYTES + 4,
    PIECE_HEADER_BYTES = 6, // type, encoding and size
    CHECKSUM_BYTES = 4,
    ENCODING_PLAIN = 0,
    ENCODING_ZSTD = 1,
    COMPRESSION_LEVEL = 3,
    SMALLEST_WORTH_COMPRESSING = 64,
};

// Each checksum starts from the one before, so a piece that is missing or out of place shows.
static uint32_t extend_checksum(uint32_t checksum, const uint8_t *bytes, size_t size)
{
    return (uint32_t)crc32_z(checksum, bytes, size);
}

static void free_piece(void *data)
{
    Piece *piece = data;
    g_byte_array_unref(piece->records);
    g_free(piece);
}

GPtrArray *piece_list_new(void)
{
    return g_ptr_array_new_with_free_func(free_piece);
}

void piece_list_add(GPtrArray *pieces, uint8_t type, GByteArray *records)
{
    Piece *piece = g_new(Piece, 1);
    *piece = (Piece){.type = type, .records = records};
    g_ptr_array_add(pieces, piece);
}

struct PiecePacker {
    ZSTD_CCtx *zstd;
    uint32_t checksum;
    bool started;
};

PiecePacker *piece_packer_new(void)
{
    PiecePacker *packer = g_new0(PiecePacker, 1);
    packer->zstd = ZSTD_createCCtx();
    return packer;
}

void piece_packer_free(PiecePacker *packer)
{
    ZSTD_freeCCtx(packer->zstd);
    g_free(packer);
}

static void put_u32(GByteArray *out, uint32_t value)
{
    uint32_t little = GUINT32_TO_LE(value);
    g_byte_array_append(out, (const uint8_t *)&little, sizeof little);
}

// NULL where compression does not pay.
static uint8_t *compress_records(PiecePacker *packer, const GByteArray *records, size_t *size)
{
    if (records->len < SMALLEST_WORTH_COMPRESSING || !packer->zstd)
        return NULL;
    g_autofree uint8_t *packed = g_malloc(records->len);
    size_t used = ZSTD_compressCCtx(packer->zstd, packed, records->len - 1, records->data,
                                    records->len, COMPRESSION_LEVEL);
    if (ZSTD_isError(used))
        return NULL;
    *size = MAX(used, records->len / FORMAT_MAX_EXPANSION + 1);
    memset(packed + used, 0, *size - used);
    return g_steal_pointer(&packed);
}

static void pack_piece(PiecePacker *packer, const Piece *piece, GByteArray *out)
{
    size_t start = out->len;
    size_t size = piece->records->len;
    g_autofree uint8_t *packed = compress_records(packer, piece->records, &size);
    uint8_t tags[] = {piece->type, packed ? ENCODING_ZSTD : ENCODING_PLAIN};
    g_byte_array_append(out, tags, sizeof tags);
    put_u32(out, (uint32_t)size);
    g_byte_array_append(out, packed ? packed : piece->records->data, (guint)size);
    packer->checksum = extend_checksum(packer->checksum, out->data + start, out->len - start);
    put_u32(out, packer->checksum);
}

GByteArray *piece_pack(PiecePacker *packer, const GPtrArray *pieces)
{
    GByteArray *out = g_byte_array_new();
    if (!packer->started) {
        g_byte_array_append(out, (const uint8_t *)FORMAT_MAGIC, FORMAT_MAGIC_BYTES);
        put_u32(out, FORMAT_VERSION);
        packer->checksum = extend_checksum(0, out->data, out->len);
        packer->started = true;
    }
    for (guint i = 0; i < pieces->len; i++)
        pack_piece(packer, pieces->pdata[i], out);
    return out;
}

struct PieceReader {
    FILE *file;
    ZSTD_DCtx *zstd;
    GByteArray *stored;
    GByteArray *expanded;
    uint32_t checksum;
    uint64_t offset;
    uint64_t next_offset;
};

void piece_reader_free(PieceReader *reader)
{
    (void)fclose(reader->file);
    ZSTD_freeDCtx(reader->zstd);
    g_byte_array_unref(reader->stored);
    g_byte_array_unref(reader->expanded);
    g_free(reader);
}

static bool read_file_header(PieceReader *reader, const char *path, GError **error)
{
    uint8_t header[FILE_HEADER_BYTES];
    size_t size = fread(header, 1, sizeof header, reader->file);
    if (ferror(reader->file))
        return error_set(error, ERROR_FAILED, "cannot read the recording %s: %s", path,
                         g_strerror(errno));
    if (size == 0)
        return error_set(error, ERROR_FAILED, "%s is empty; make a recording with `qprof record`",
                         path);
    if (memcmp(header, FORMAT_MAGIC, MIN(size, FORMAT_MAGIC_BYTES)) != 0)
        return error_set(error, ERROR_FAILED,
                         "%s is not a qprof recording; give a file that `qprof record` wrote",
                         path);

    Cursor cursor = cursor_over(header, size);
    cursor_bytes(&cursor, FORMAT_MAGIC_BYTES);
    uint32_t version = cursor_u32(&cursor);
    if (version == 0)
        return error_set(error, ERROR_FAILED,
                         "%s is cut short or damaged in its first bytes; record again", path);
    if (version > FORMAT_VERSION)
        return error_set(error, ERROR_FAILED,
                         "%s is from a newer qprof: it has format %u, and this one reads up to %u; "
                         "upgrade qprof to open it",
                         path, version, FORMAT_VERSION);
    reader->checksum = extend_checksum(0, header, size);
    reader->next_offset = size;
    return true;
}

PieceReader *piece_reader_open(const char *path, GError **error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        int cause = errno;
        error_set(error, ERROR_FAILED, "cannot open the recording %s: %s%s", path,
                  g_strerror(cause), cause == ENOENT ? "; `qprof record` makes one" : "");
        return NULL;
    }
    g_autoptr(PieceReader) reader = g_new0(PieceReader, 1);
    reader->file = file;
    reader->zstd = ZSTD_createDCtx();
    reader->stored = g_byte_array_new();
    reader->expanded = g_byte_array_new();
    return read_file_header(reader, path, error) ? g_steal_pointer(&reader) : NULL;
}

static PieceStatus read_stored(PieceReader *reader, uint8_t *type, uint8_t *encoding, Cursor *body)
{
    reader->offset = reader->next_offset;
    uint8_t header[PIECE_HEADER_BYTES];
    size_t header_size = fread(header, 1, sizeof header, reader->file);
    if (ferror(reader->file))
        return PIECE_DAMAGED;
    if (header_size < sizeof header)
        return header_size ? PIECE_CUT_SHORT : PIECE_NONE_LEFT;

    Cursor fields = cursor_over(header, sizeof header);
    *type = cursor_u8(&fields);
    *encoding = cursor_u8(&fields);
    uint32_t size = cursor_u32(&fields);
    if (size > FORMAT_MAX_PIECE_BYTES)
        return PIECE_DAMAGED;

    GByteArray *stored = g_byte_array_set_size(reader->stored, size + CHECKSUM_BYTES);
    if (fread(stored->data, 1, stored->len, reader->file) < stored->len)
        return ferror(reader->file) ? PIECE_DAMAGED : PIECE_CUT_SHORT;
    reader->next_offset += sizeof header + stored->len;

    Cursor rest = cursor_over(stored->data, stored->len);
    *body = cursor_take(&rest, size);
    reader->checksum = extend_checksum(reader->checksum, header, sizeof header);
    reader->checksum = extend_checksum(reader->checksum, stored->data, size);
    return cursor_u32(&rest) == reader->checksum ? PIECE_READ : PIECE_DAMAGED;
}

static bool expand(PieceReader *reader, Cursor *body)
{
    size_t stored_size = cursor_left(body);
    size_t frame_size = ZSTD_findFrameCompressedSize(body->at, stored_size);
    // zstd's values for "unknown" and "error" are huge, so the limits refuse them too.
    unsigned long long size = ZSTD_getFrameContentSize(body->at, stored_size);
    if (!reader->zstd || ZSTD_isError(frame_size) || size > FORMAT_MAX_PIECE_BYTES ||
        size > stored_size * FORMAT_MAX_EXPANSION)
        return false;
    GByteArray *expanded = g_byte_array_set_size(reader->expanded, (guint)size);
    if (ZSTD_decompressDCtx(reader->zstd, expanded->data, size, body->at, frame_size) != size)
        return false;
    *body = cursor_over(expanded->data, size);
    return true;
}

PieceStatus piece_read(PieceReader *reader, PieceType *type, Cursor *records)
{
    uint8_t stored_type = 0;
    uint8_t encoding = 0;
    do {
        PieceStatus status = read_stored(reader, &stored_type, &encoding, records);
        if (status != PIECE_READ)
            return status;
    } while (stored_type >= PIECE_TYPE_COUNT);

    *type = stored_type;
    if (encoding == ENCODING_PLAIN || (encoding == ENCODING_ZSTD && expand(reader, records)))
        return PIECE_READ;
    return PIECE_DAMAGED;
}

uint64_t piece_reader_offset(const PieceReader *reader)
{
    return reader->offset;
}
