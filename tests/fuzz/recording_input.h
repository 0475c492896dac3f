// Loads a fuzzer's input as a recording.
#pragma once

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "profile/profile.h"
#include "recording/piece.h"
#include "target.h"

#define FILE_HEADER_BYTES (FORMAT_MAGIC_BYTES + 4)
#define CHECKSUM_BYTES 4

static inline void mend_checksums(uint8_t *bytes, size_t size)
{
    Cursor in = cursor_over(bytes, size);
    cursor_bytes(&in, FILE_HEADER_BYTES);
    uint32_t checksum = crc32_z(0, bytes, MIN(size, FILE_HEADER_BYTES));
    while (!in.failed) {
        size_t start = size - cursor_left(&in);
        cursor_u16(&in); // type and encoding
        cursor_bytes(&in, cursor_u32(&in));
        size_t end = size - cursor_left(&in);
        cursor_bytes(&in, CHECKSUM_BYTES);
        if (in.failed)
            return;
        checksum = crc32_z(checksum, bytes + start, end - start);
        uint32_t little = GUINT32_TO_LE(checksum);
        memcpy(bytes + end, &little, sizeof little);
    }
}

static inline Profile *load(const uint8_t *bytes, size_t size)
{
    int file = memfd_create("recording", MFD_CLOEXEC);
    g_assert_cmpint(write(file, bytes, size), ==, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    Profile *profile = profile_load(path, &error);
    close(file);
    g_assert_true(!profile != !error);
    return profile;
}

// The checksums are put right first, so that damage reaches the records.
static inline Profile *load_mended(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *bytes = g_memdup2(data, size);
    if (size > FILE_HEADER_BYTES)
        mend_checksums(bytes, size);
    return load(bytes, size);
}
