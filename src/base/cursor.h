// Reads foreign bytes with bounds checks. Integers are little-endian unless it is told otherwise.
//
// Failure is sticky: a read past the end, or of a malformed value, sets `failed`, moves to the end
// and yields 0, NULL or "". So read a whole record, and check once. Needs no library.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
    bool big_endian;
} Cursor;

static inline Cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return (Cursor){.at = start, .end = start ? start + size : NULL};
}

static inline size_t cursor_left(const Cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(Cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

// Steps over `size` bytes and returns them in place.
static inline const uint8_t *cursor_bytes(Cursor *cursor, uint64_t size)
{
    if (cursor->failed || !cursor->at || size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return NULL;
    }
    const uint8_t *bytes = cursor->at;
    cursor->at += size;
    return bytes;
}

// Steps over `size` bytes and returns a cursor of their own, which has failed if this one has.
static inline Cursor cursor_take(Cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor_bytes(cursor, size);
    return bytes ? (Cursor){bytes, bytes + size, .big_endian = cursor->big_endian}
                 : (Cursor){.failed = true};
}

// An integer of 1 to 8 bytes.
static inline uint64_t cursor_unsigned(Cursor *cursor, unsigned size)
{
    if (size == 0 || size > sizeof(uint64_t))
        cursor_fail(cursor);
    const uint8_t *bytes = cursor_bytes(cursor, size);
    uint64_t value = 0;
    for (unsigned i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * (cursor->big_endian ? size - 1 - i : i));
    return value;
}

static inline int64_t cursor_signed(Cursor *cursor, unsigned size)
{
    uint64_t value = cursor_unsigned(cursor, size);
    if (value == 0)
        return 0;
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (int64_t)((value ^ sign) - sign);
}

static inline uint8_t cursor_u8(Cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint16_t cursor_u16(Cursor *cursor)
{
    return (uint16_t)cursor_unsigned(cursor, 2);
}

static inline uint32_t cursor_u32(Cursor *cursor)
{
    return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(Cursor *cursor)
{
    return cursor_unsigned(cursor, 8);
}

// LEB128 of at most ten bytes. Bits beyond the 64th are dropped.
static inline uint64_t cursor_leb128(Cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at != cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(Cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(Cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

// An unsigned LEB128 that must be below `limit`, such as an index.
static inline uint64_t cursor_uleb_below(Cursor *cursor, uint64_t limit)
{
    uint64_t value = cursor_uleb(cursor);
    if (value < limit)
        return value;
    cursor_fail(cursor);
    return 0;
}

// A NUL-ended string, in place.
static inline const char *cursor_string(Cursor *cursor)
{
    const uint8_t *start = cursor->at;
    const uint8_t *nul = cursor_left(cursor) ? memchr(start, 0, cursor_left(cursor)) : NULL;
    if (!nul) {
        cursor_fail(cursor);
        return "";
    }
    cursor->at = nul + 1;
    return (const char *)start;
}
