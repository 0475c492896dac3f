// Names from a real ELF file, given while recording or later. This program plays the guest.
#include "recording_fixture.h"

#define THIS_PROGRAM "/proc/self/exe"

static const char *const this_program[] = {THIS_PROGRAM, NULL};

static void record_own_code(const char *const *specs)
{
    const uint8_t *code = (const uint8_t *)record_own_code;
    uint64_t address = (uintptr_t)code;
    CodePage page = {
        .id = 1,
        .first_pc = PAGE_OFFSET(address),
        .isa = ISA_X86_64,
        .paged = true,
        .address = PAGE_START(address),
        .bytes = code - PAGE_OFFSET(address),
    };

    g_autoptr(ImageSet) set = image_set_new();
    for (; specs && *specs; specs++)
        assert_true(image_set_add_file(set, *specs, false, NULL));
    Recorder *recorder = recorder_open(FIXTURE_PATH, &fixture_setup, set, NULL);
    assert_non_null(recorder);
    image_set_add_page(set, &page);
    recorder_add_page(recorder, &page);
    Sample sample = fixture_sample(&(Frame){.address = address, .page = 1, .isa = ISA_X86_64});
    recorder_add_sample(recorder, &sample);
    g_strfreev(image_set_finish(set));
    assert_true(recorder_close(recorder, NULL));
}

static void assert_named(const Profile *profile)
{
    assert_string_equal(fixture_function_at(profile, 0), "record_own_code");
    assert_int_equal(profile->warning_count, 0);
    assert_int_equal(profile->image_count, 1);
    assert_true(profile->images[0].placed);
    assert_int_equal(profile->locations[0].file_address + profile->images[0].offset,
                     (uintptr_t)record_own_code);
}

static void a_file_given_later_adds_names(void **state)
{
    record_own_code(NULL);
    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_string_equal(fixture_function_at(profile, 0), "[unknown]");
    assert_true(profile_add_names(profile, this_program, NULL, NULL));
    assert_named(profile);
}

static void a_file_given_again_changes_nothing(void **state)
{
    record_own_code(this_program);
    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_named(profile);
    assert_true(profile_add_names(profile, this_program, NULL, NULL));
    assert_named(profile);
}

static void a_file_that_did_not_run_gives_a_warning_and_no_names(void **state)
{
    record_own_code(NULL);
    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_true(profile_add_names(profile, (const char *[]){"/bin/sh", NULL}, NULL, NULL));
    assert_string_equal(fixture_function_at(profile, 0), "[unknown]");
    assert_false(profile->images[0].placed);
    assert_int_equal(profile->warning_count, 1);
    fixture_assert_contains(profile->warnings[0], "/bin/sh");
}

static void an_unreadable_file_is_an_error(void **state)
{
    record_own_code(NULL);
    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    GError *error = NULL;
    assert_false(profile_add_names(profile, (const char *[]){"missing.elf", NULL}, NULL, &error));
    fixture_assert_error(&error, "missing.elf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_file_given_later_adds_names),
        FIXTURE_TEST(a_file_given_again_changes_nothing),
        FIXTURE_TEST(a_file_that_did_not_run_gives_a_warning_and_no_names),
        FIXTURE_TEST(an_unreadable_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
