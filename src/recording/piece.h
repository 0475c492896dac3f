// The outer layer of a recording: a file header, then pieces, each compressed and checksummed.
// What the pieces hold is the business of the encoder and of the profile's loader.
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "recording/format.h"

typedef struct {
    uint8_t type; // a PieceType
    GByteArray *records;
} Piece;

// An empty array that owns the Piece pointers in it.
GPtrArray *piece_list_new(void);

// Takes `records`.
void piece_list_add(GPtrArray *pieces, uint8_t type, GByteArray *records);

typedef struct PiecePacker PiecePacker;

PiecePacker *piece_packer_new(void);
void piece_packer_free(PiecePacker *packer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PiecePacker, piece_packer_free)

// The next bytes of the file, which the caller frees. The first call's start with the file header.
GByteArray *piece_pack(PiecePacker *packer, const GPtrArray *pieces);

typedef struct PieceReader PieceReader;

// Fails unless the file is a recording in a version that this qprof reads. It may be a pipe.
PieceReader *piece_reader_open(const char *path, GError **error);
void piece_reader_free(PieceReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PieceReader, piece_reader_free)

typedef enum {
    PIECE_READ,
    PIECE_NONE_LEFT,
    PIECE_CUT_SHORT,
    PIECE_DAMAGED,
} PieceStatus;

// Reads the next piece of a known type. `records` is valid until the next call.
PieceStatus piece_read(PieceReader *reader, PieceType *type, Cursor *records);

// Where in the file the piece that was last tried starts.
uint64_t piece_reader_offset(const PieceReader *reader);
