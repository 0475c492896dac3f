// What the tests of writing and loading recordings share: a scratch folder and a few short cuts.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>

#include "base/clock.h"
#include "profile/profile.h"
#include "recording/encoder.h"
#include "recording/piece.h"
#include "recording/recorder.h"

#define FIXTURE_PATH "qprof.data"
#define FIXTURE_START_US INT64_C(1700000000123456)

// Each test runs in an empty folder of its own.
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_enter, fixture_leave)

static const uint8_t fixture_code[PAGE_BYTES] = {0x55, 0xc3};

static const RecordingSetup fixture_setup = {
    .sampler = "plugin",
    .arch = "x86_64",
    .accelerator = ACCELERATOR_TCG,
    .event = EVENT_TIME,
    .call_graph = "fp",
    .command_line = "qprof record -k Kernel",
    .frequency = 997.5,
};

static inline int fixture_enter(void **state)
{
    *state = g_dir_make_tmp("qprof-test-XXXXXX", NULL);
    return *state ? g_chdir(*state) : -1;
}

static inline int fixture_leave(void **state)
{
    g_autofree char *folder = *state;
    g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));)
        g_remove(name);
    return g_chdir("/") || g_rmdir(folder);
}

static inline void fixture_assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

// Frees the error.
static inline void fixture_assert_error(GError **error, const char *part)
{
    assert_non_null(*error);
    fixture_assert_contains((*error)->message, part);
    g_clear_error(error);
}

static inline void fixture_write(const void *bytes, size_t size)
{
    // A new file each time: ext4 would flush one that is truncated or replaced.
    g_remove(FIXTURE_PATH);
    assert_true(g_file_set_contents_full(FIXTURE_PATH, bytes, (gssize)size,
                                         G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static inline GByteArray *fixture_pack(const GPtrArray *pieces)
{
    g_autoptr(PiecePacker) packer = piece_packer_new();
    return piece_pack(packer, pieces);
}

static inline Profile *fixture_load(const char *path)
{
    g_autoptr(GError) error = NULL;
    Profile *profile = profile_load(path, &error);
    if (!profile)
        fail_msg("%s", error->message);
    return profile;
}

static inline Profile *fixture_load_pieces(const GPtrArray *pieces)
{
    g_autoptr(GByteArray) file = fixture_pack(pieces);
    fixture_write(file->data, file->len);
    return fixture_load(FIXTURE_PATH);
}

static inline Profile *fixture_finish(Encoder *encoder)
{
    encoder_finish(encoder);
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    return fixture_load_pieces(pieces);
}

// A kernel sample with this one frame.
static inline Sample fixture_sample(const Frame *frame)
{
    return (Sample){.weight = 1, .depth = 1, .frames = frame};
}

static inline const char *fixture_function_at(const Profile *profile, uint32_t location)
{
    assert_true(location < profile->location_count);
    return profile->functions[profile_real_line(&profile->locations[location])->function].name;
}
