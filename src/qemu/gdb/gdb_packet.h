// The framing of gdb's remote protocol: checksums, escapes and run lengths.
#pragma once

#include "base/error.h"

// Above the 131,104 bytes that QEMU 11.1 may send.
#define GDB_PACKET_MAX_BYTES ((size_t)256 * 1024)

// Appends `payload` to `wire` as one packet.
void gdb_packet_append(GString *wire, const char *payload);

typedef enum {
    GDB_INCOMPLETE, // more bytes are needed
    GDB_ACK,
    GDB_PACKET,
    GDB_MALFORMED,
} GdbToken;

// Decodes what `wire` starts with, and sets *used to its length. A packet's content replaces
// `payload`. An incomplete packet is malformed once it is longer than any may be.
GdbToken gdb_packet_decode(const char *wire, size_t size, size_t *used, GString *payload);

// False unless `hex` starts with `size` bytes, of two hex digits each.
bool gdb_hex_decode(const char *hex, void *bytes, size_t size);

// Appends the text that all of `hex` spells, or returns false.
bool gdb_hex_decode_text(const char *hex, GString *text);
