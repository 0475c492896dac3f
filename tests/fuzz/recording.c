// The input is a recording, whose checksums are put right so that damage reaches the records.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "profile/profile.h"
#include "recording/piece.h"
#include "target.h"

#define FILE_HEADER_BYTES (FORMAT_MAGIC_BYTES + 4)
#define CHECKSUM_BYTES 4

static void mend_checksums(uint8_t *bytes, size_t size)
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

// Views rely on these without checking.
static void check_promises(const Profile *profile)
{
    g_assert_true(profile->complete || profile->warning_count > 0);
    for (size_t i = 0; i < profile->sample_count; i++) {
        g_assert_cmpuint(profile->samples[i].stack, <, profile->stack_count);
        g_assert_cmpuint(profile->samples[i].cpu, <, profile->cpu_count);
        g_assert_cmpuint(profile->samples[i].kind, <, SAMPLE_KIND_COUNT);
    }
    for (uint32_t i = 1; i < profile->stack_count; i++) {
        g_assert_cmpuint(profile->stacks[i].caller, <, i);
        g_assert_cmpuint(profile->stacks[i].location, <, profile->location_count);
    }
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *at = &profile->locations[i];
        g_assert_true(at->image == PROFILE_NO_IMAGE || at->image < profile->image_count);
        g_assert_cmpuint(at->line_count, >, 0);
        for (uint32_t line = 0; line < at->line_count; line++)
            g_assert_cmpuint(at->lines[line].function, <, profile->function_count);
    }
    for (uint32_t i = 0; i < profile->function_count; i++)
        g_assert_null(strchr(profile->functions[i].name, '\033'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *bytes = g_memdup2(data, size);
    if (size > FILE_HEADER_BYTES)
        mend_checksums(bytes, size);
    int file = memfd_create("recording", MFD_CLOEXEC);
    g_assert_cmpint(write(file, bytes, size), ==, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = profile_load(path, &error);
    close(file);
    g_assert_true(!profile != !error);
    if (profile)
        check_promises(profile);
    return 0;
}
