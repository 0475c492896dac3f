// The recorder's threads and its file. The ImageSet is a stand-in, since a real one cannot be made
// to stall or to change its mind on demand.
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "recording_fixture.h"

// One image, which holds the addresses from `offset` up.
struct ImageSet {
    GMutex naming_gate;
    atomic_uint generation;
    atomic_uint names_given;
    _Atomic uint64_t offset;
};

uint32_t image_set_generation(ImageSet *set)
{
    return set->generation;
}

uint32_t image_set_count(ImageSet *set)
{
    return 1;
}

ImageInfo image_set_describe(ImageSet *set, uint32_t index)
{
    return (ImageInfo){"Kernel", "/os/Kernel", "abc", true, set->offset};
}

bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement)
{
    uint64_t offset = set->offset;
    *placement = (Placement){.address = frame->address - offset};
    return frame->address >= offset;
}

bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name)
{
    g_mutex_lock(&set->naming_gate);
    g_mutex_unlock(&set->naming_gate);
    set->names_given++;
    Placement placement;
    bool placed = image_set_locate(set, frame, &placement);
    *name = (CodeName){.file_address = placement.address, .depth = 1};
    name->frames[0].function = placement.address < 100 ? "low" : "high";
    return placed;
}

static Recorder *open_recorder(ImageSet *set)
{
    Recorder *recorder = recorder_open(FIXTURE_PATH, &fixture_setup, set, NULL);
    assert_non_null(recorder);
    return recorder;
}

static void add_sample_at(Recorder *recorder, uint64_t address)
{
    Sample sample = fixture_sample(&(Frame){.address = address});
    recorder_add_sample(recorder, &sample);
}

static void pause_briefly(int *tries)
{
    assert_true(++*tries < 3000);
    g_usleep(10 * G_TIME_SPAN_MILLISECOND);
}

// Until the file, as it is being written, has this many samples, the first in `function`.
static void await_file(size_t sample_count, const char *function)
{
    for (int tries = 0;; pause_briefly(&tries)) {
        g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
        assert_false(profile->complete);
        if (profile->sample_count == sample_count &&
            g_str_equal(fixture_function_at(profile, 0), function))
            return;
    }
}

static void record_samples(size_t count)
{
    ImageSet set = {0};
    Recorder *recorder = open_recorder(&set);
    for (size_t i = 0; i < count; i++)
        add_sample_at(recorder, i);
    assert_true(recorder_close(recorder, NULL));
}

static size_t count_samples(const char *path)
{
    g_autoptr(Profile) profile = fixture_load(path);
    return profile->sample_count;
}

static void everything_added_is_in_the_closed_file(void **state)
{
    ImageSet set = {0};
    int64_t before_us = g_get_real_time();
    Recorder *recorder = open_recorder(&set);
    recorder_add_page(recorder, &(CodePage){.id = 7, .bytes = fixture_code});
    add_sample_at(recorder, 1);
    recorder_add_warning(recorder, "careful");
    recorder_add_mark(recorder, 5, "reset");
    recorder_set_totals(recorder, &(RecordingTotals){.lost_samples = 3});
    assert_true(recorder_healthy(recorder));
    assert_true(recorder_close(recorder, NULL));

    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_true(profile->complete);
    assert_in_range(profile->start_unix_us, before_us, g_get_real_time());
    assert_non_null(profile_page(profile, 7));
    assert_string_equal(fixture_function_at(profile, 0), "low");
    assert_string_equal(profile->warnings[0], "careful");
    assert_string_equal(profile->marks[0].name, "reset");
    assert_int_equal(profile->totals.lost_samples, 3);
}

static void samples_are_written_while_naming_stalls(void **state)
{
    ImageSet set = {0};
    g_mutex_lock(&set.naming_gate);
    Recorder *recorder = open_recorder(&set);
    for (size_t count = 1; count <= 2; count++) {
        add_sample_at(recorder, count);
        await_file(count, "[unknown]");
    }
    g_mutex_unlock(&set.naming_gate);
    await_file(2, "low");
    assert_true(recorder_close(recorder, NULL));
}

static void move_image(ImageSet *set, uint64_t offset)
{
    set->offset = offset;
    set->generation++;
}

static void names_follow_their_image(void **state)
{
    ImageSet set = {0};
    Recorder *recorder = open_recorder(&set);
    add_sample_at(recorder, 1050);
    await_file(1, "high");
    move_image(&set, 2000);
    await_file(1, "[unknown]");
    move_image(&set, 1000);
    assert_true(recorder_close(recorder, NULL));

    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_string_equal(fixture_function_at(profile, 0), "low");
    assert_int_equal(profile->function_count, 1);
    assert_int_equal(profile->images[0].offset, 1000);
}

static void a_location_that_stays_put_is_named_once(void **state)
{
    ImageSet set = {0};
    Recorder *recorder = open_recorder(&set);
    add_sample_at(recorder, 1);
    await_file(1, "low");
    add_sample_at(recorder, 1);
    move_image(&set, 0);
    assert_true(recorder_close(recorder, NULL));
    assert_int_equal(set.names_given, 1);
}

static void the_earlier_file_becomes_old(void **state)
{
    for (size_t count = 1; count <= 3; count++)
        record_samples(count);
    assert_true(recorder_check_path(FIXTURE_PATH, NULL));
    assert_int_equal(count_samples(FIXTURE_PATH), 3);
    assert_int_equal(count_samples(FIXTURE_PATH ".old"), 2);
}

static void assert_path_refused(const char *path, const char *reason)
{
    ImageSet set = {0};
    GError *error = NULL;
    assert_false(recorder_check_path(path, &error));
    fixture_assert_error(&error, reason);
    assert_null(recorder_open(path, &fixture_setup, &set, &error));
    fixture_assert_error(&error, reason);
}

static void bad_paths_are_refused(void **state)
{
    record_samples(1);
    assert_path_refused("", "empty");
    assert_path_refused(".", "Is a directory");
    assert_path_refused("missing/qprof.data", "No such file");
    assert_path_refused(FIXTURE_PATH "/below", "Not a directory");
    assert_int_equal(g_mkdir(FIXTURE_PATH ".old", 0700), 0);
    assert_path_refused(FIXTURE_PATH, "is a directory");
    assert_int_equal(count_samples(FIXTURE_PATH), 1);
}

static void a_pipe_is_written_in_place(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    g_autofree char *in = g_strdup_printf("/dev/fd/%d", ends[0]);
    g_autofree char *out = g_strdup_printf("/dev/fd/%d", ends[1]);
    ImageSet set = {0};
    Recorder *recorder = recorder_open(out, &fixture_setup, &set, NULL);
    assert_non_null(recorder);
    add_sample_at(recorder, 1);
    assert_true(recorder_close(recorder, NULL));

    // Opening a pipe for reading needs a writer, and reading to its end needs none.
    g_autoptr(PieceReader) reader = piece_reader_open(in, NULL);
    close(ends[0]);
    close(ends[1]);
    PieceType type = PIECE_STRINGS;
    Cursor records;
    while (piece_read(reader, &type, &records) == PIECE_READ)
        continue;
    assert_int_equal(type, PIECE_END);
}

// Stands in for a full disk. Returns the limit that it replaces.
static rlim_t limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = bytes;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
    return before;
}

static void a_disk_that_fills_keeps_what_was_written(void **state)
{
    ImageSet set = {0};
    Recorder *recorder = open_recorder(&set);
    add_sample_at(recorder, 1);
    await_file(1, "low");

    rlim_t usual = limit_file_size(1000);
    for (uint64_t address = 0; address < 20000; address++)
        add_sample_at(recorder, address);
    for (int tries = 0; recorder_healthy(recorder);)
        pause_briefly(&tries);
    limit_file_size(usual);

    GError *error = NULL;
    assert_false(recorder_close(recorder, &error));
    fixture_assert_error(&error, "free some space");
    g_autoptr(Profile) profile = fixture_load(FIXTURE_PATH);
    assert_in_range(profile->sample_count, 1, 20000);
    fixture_assert_contains(profile->warnings[0], "cut short");
}

static void a_disk_that_is_full_costs_no_earlier_recording(void **state)
{
    record_samples(1);
    record_samples(2);
    ImageSet set = {0};
    GError *error = NULL;
    sighandler_t handler = signal(SIGXFSZ, SIG_IGN);
    rlim_t usual = limit_file_size(0);
    Recorder *recorder = recorder_open(FIXTURE_PATH, &fixture_setup, &set, &error);
    limit_file_size(usual);
    (void)signal(SIGXFSZ, handler);

    assert_null(recorder);
    fixture_assert_error(&error, "free some space");
    assert_int_equal(count_samples(FIXTURE_PATH), 2);
    assert_int_equal(count_samples(FIXTURE_PATH ".old"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(everything_added_is_in_the_closed_file),
        FIXTURE_TEST(samples_are_written_while_naming_stalls),
        FIXTURE_TEST(names_follow_their_image),
        FIXTURE_TEST(a_location_that_stays_put_is_named_once),
        FIXTURE_TEST(the_earlier_file_becomes_old),
        FIXTURE_TEST(bad_paths_are_refused),
        FIXTURE_TEST(a_pipe_is_written_in_place),
        FIXTURE_TEST(a_disk_that_fills_keeps_what_was_written),
        FIXTURE_TEST(a_disk_that_is_full_costs_no_earlier_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
