// What the loader makes of a recording: its facts, and which names are one function.
#include "recording_fixture.h"
#include "selection/breakdown.h"

static Encoder *encoder_with_images(void)
{
    Encoder *encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    encoder_set_image(encoder, 0, &(ImageInfo){"Kernel", "/os/Kernel", "abc", true, UINT64_MAX});
    encoder_set_image(encoder, 1, &(ImageInfo){"in\x1bit", "/os/in\x1bit", "def"});
    return encoder;
}

static uint32_t add_location(Encoder *encoder, Frame frame)
{
    uint32_t location = encoder_location_count(encoder);
    frame.address = location;
    Sample sample = fixture_sample(&frame);
    encoder_add_sample(encoder, &sample);
    return location;
}

// `inlined` has no function where nothing is inlined.
static uint32_t add_named(Encoder *encoder, uint32_t image, uint64_t start, SourceFrame real,
                          SourceFrame inlined)
{
    uint32_t location = add_location(encoder, (Frame){0});
    CodeName name = {.image_index = image, .file_address = start + 4, .function_start = start};
    if (inlined.function)
        name.frames[name.depth++] = inlined;
    name.frames[name.depth++] = real;
    encoder_set_name(encoder, location, &name);
    return location;
}

static uint32_t innermost(const Profile *profile, uint32_t location)
{
    return profile->locations[location].lines[0].function;
}

static void the_facts_of_a_recording_survive(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    static const CodePage page = {9,  4095,        ISA_RV64, true, false, true, UINT64_MAX - 4095,
                                  77, fixture_code};
    encoder_add_page(encoder, &page);
    encoder_set_totals(encoder, &(RecordingTotals){1, 2, 3});
    encoder_set_totals(encoder, &(RecordingTotals){4, 5, 6});
    encoder_add_mark(encoder, 1234567, "reset");
    g_autoptr(Profile) profile = fixture_finish(encoder);

    assert_string_equal(profile->setup.sampler, "plugin");
    assert_string_equal(profile->setup.arch, "x86_64");
    assert_null(profile->setup.qemu_version.text);
    assert_int_equal(profile->setup.accelerator, ACCELERATOR_TCG);
    assert_int_equal(profile->setup.event, EVENT_TIME);
    assert_string_equal(profile->setup.call_graph, "fp");
    assert_string_equal(profile->setup.command_line, fixture_setup.command_line);
    assert_true(profile->setup.frequency == fixture_setup.frequency);
    assert_int_equal(profile->start_unix_us, FIXTURE_START_US);
    assert_memory_equal(&profile->totals, &((RecordingTotals){4, 5, 6}), sizeof(RecordingTotals));
    assert_int_equal(profile->marks[0].time_ns, 1234567);
    assert_memory_equal(profile_page(profile, 9), &page, offsetof(CodePage, bytes));
    assert_memory_equal(profile_page(profile, 9)->bytes, fixture_code, PAGE_BYTES);
    assert_null(profile_page(profile, 0));
    assert_int_equal(profile->image_count, 2);
    assert_true(profile->images[0].placed && !profile->images[1].placed);
    assert_int_equal(profile->images[0].offset, UINT64_MAX);
    assert_string_equal(profile->images[1].fingerprint, "def");
}

static void text_is_fit_to_print(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    add_named(encoder, 0, 0, (SourceFrame){"f\x1b[2J", "\xff.c"}, (SourceFrame){0});
    encoder_add_warning(encoder, "one\ntwo\a");
    encoder_add_warning(encoder, "one\ntwo\a");
    g_autoptr(Profile) profile = fixture_finish(encoder);

    assert_string_equal(profile->functions[0].name, "f\\x1b[2J");
    assert_string_equal(profile->functions[0].file, "\\xff.c");
    assert_string_equal(profile->images[1].path, "in\\x1bit");
    assert_string_equal(profile->images[1].absolute_path, "/os/in\x1bit");
    assert_int_equal(profile->warning_count, 1);
    assert_string_equal(profile->warnings[0], "one\ntwo\\x07");
}

static void namesakes_in_other_places_stay_apart(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    const SourceFrame none = {0};
    add_named(encoder, 0, 0x100, (SourceFrame){"init", "a.c", 1}, none);
    add_named(encoder, 0, 0x100, (SourceFrame){"init", "table.def", 2}, none);
    add_named(encoder, 0, 0x200, (SourceFrame){"init", "b.c", 1}, none);
    add_named(encoder, 1, 0x100, (SourceFrame){"init", "a.c", 1}, none);
    g_autoptr(Profile) profile = fixture_finish(encoder);

    assert_int_equal(profile->function_count, 3);
    assert_int_equal(innermost(profile, 0), innermost(profile, 1));
    assert_int_equal(profile->functions[innermost(profile, 2)].start, 0x200);
    assert_int_equal(profile->functions[innermost(profile, 3)].image, 1);
    assert_int_equal(profile->locations[2].file_address, 0x204);
}

static void an_inlined_function_is_one_function_everywhere(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    const SourceFrame f = {"f", "f.c", 10};
    const SourceFrame g = {"g", "g.c", 20};
    const SourceFrame unlock = {"unlock", "lock.h", 5};
    uint32_t without_file = add_named(encoder, 0, 0x100, f, (SourceFrame){"unlock"});
    uint32_t in_f = add_named(encoder, 0, 0x100, f, unlock);
    uint32_t in_g = add_named(encoder, 0, 0x200, g, unlock);
    uint32_t namesake = add_named(encoder, 0, 0x200, g, (SourceFrame){"unlock", "g.c", 5});
    uint32_t real = add_named(encoder, 0, 0x300, unlock, (SourceFrame){0});
    g_autoptr(Profile) profile = fixture_finish(encoder);

    assert_int_equal(innermost(profile, in_f), innermost(profile, real));
    assert_int_equal(innermost(profile, in_g), innermost(profile, real));
    assert_int_equal(innermost(profile, without_file), innermost(profile, real));
    assert_int_not_equal(innermost(profile, namesake), innermost(profile, real));
    assert_int_equal(profile->locations[in_g].lines[0].line, 5);
    assert_int_equal(profile_real_line(&profile->locations[in_g])->line, 20);
    assert_string_equal(fixture_function_at(profile, in_g), "g");
}

static void labels_and_values_reach_filters_and_breakdowns(void **state)
{
    RecordingSetup setup = fixture_setup;
    setup_set_event(&setup, EVENT_CALLS);
    g_autoptr(Encoder) encoder = encoder_new(&setup, FIXTURE_START_US);
    LabelPool *pool = label_pool_new();
    const LabelSet *shell = label_pool_intern(pool, &(LabelSet){2, {{"name", "sh"}, {"id", "1"}}});
    const LabelSet *editor = label_pool_intern(pool, &(LabelSet){2, {{"name", "ed"}, {"id", "1"}}});
    assert_ptr_equal(label_pool_find(pool, &(LabelSet){2, {{"name", "ed"}, {"id", "1"}}}), editor);
    assert_null(label_pool_find(pool, &(LabelSet){2, {{"name", "ed"}, {"id", "2"}}}));
    const LabelSet *order[] = {shell, editor, shell, NULL, editor, editor, NULL};
    for (uint32_t i = 0; i < G_N_ELEMENTS(order); i++)
        encoder_add_sample(encoder, &(Sample){.weight = 1,
                                              .cpu = i % 2,
                                              .depth = 1,
                                              .frames = &(Frame){0x1000},
                                              .labels = order[i],
                                              .more_values = {1U << i}});
    g_autoptr(Profile) profile = fixture_finish(encoder);
    label_pool_free(pool);

    assert_ptr_equal(profile_labels(profile, 1), profile_labels(profile, 4));
    assert_null(profile_labels(profile, 6));
    Filter filter = {.labels = (char *[]){"id=1", "name=ed", NULL}};
    g_autoptr(Selection) editing = selection_new(profile, &filter);
    assert_int_equal(editing->counts.selected, 3);

    assert_true(profile_weigh_by(profile, METRIC_CALLS));
    g_autoptr(Selection) all = selection_new(profile, &(Filter){0});
    g_autoptr(GArray) rows = breakdown_by_label(all, "name");
    g_autoptr(GString) table = g_string_new(NULL);
    for (guint i = 0; i < rows->len; i++) {
        LabelRow row = g_array_index(rows, LabelRow, i);
        g_string_append_printf(table, "%s=%u ", row.text ? row.text : "", (unsigned)row.weight);
    }
    assert_string_equal(table->str, "=72 ed=50 sh=5 ");
}

static void code_without_a_name_goes_to_a_bucket(void **state)
{
    enum {
        PAGED = 1,
        UNPAGED
    };
    g_autoptr(Encoder) encoder = encoder_with_images();
    encoder_add_page(encoder, &(CodePage){.id = PAGED, .paged = true, .bytes = fixture_code});
    encoder_add_page(encoder, &(CodePage){.id = UNPAGED, .bytes = fixture_code});
    uint32_t user = add_location(encoder, (Frame){.page = UNPAGED, .flags = FRAME_USER});
    uint32_t firmware = add_location(encoder, (Frame){.page = UNPAGED});
    uint32_t paged = add_location(encoder, (Frame){.page = PAGED});
    uint32_t unread = add_location(encoder, (Frame){0});
    uint32_t stripped = add_location(encoder, (Frame){.page = UNPAGED});
    encoder_set_name(encoder, stripped, &(CodeName){.file_address = 8});
    g_autoptr(Profile) profile = fixture_finish(encoder);

    assert_string_equal(fixture_function_at(profile, user), "[user]");
    assert_string_equal(fixture_function_at(profile, firmware), "[firmware]");
    assert_string_equal(fixture_function_at(profile, paged), "[unknown]");
    assert_string_equal(fixture_function_at(profile, unread), "[unknown]");
    assert_string_equal(fixture_function_at(profile, stripped), "Kernel+?");
    assert_int_equal(profile->locations[stripped].image, 0);
    assert_int_equal(profile->function_count, 4);
    assert_true(profile->functions[0].bucket);
}

static void repeated_stacks_are_stored_once(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    const Frame frames[] = {{.address = 1}, {.address = 1}, {.address = 2}};
    for (uint32_t i = 0; i < 100; i++) {
        Sample sample = {.weight = 1, .cpu = i % 2, .depth = 3 - i % 3, .frames = frames + i % 3};
        encoder_add_sample(encoder, &sample);
    }
    g_autoptr(Profile) profile = fixture_finish(encoder);
    assert_int_equal(profile->stack_count, 4);
    assert_int_equal(profile->location_count, 2);
    assert_int_equal(profile->cpu_count, 2);
    assert_null(profile->weights);
}

static void a_stack_beyond_the_limit_is_cut(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    g_autofree Frame *frames = g_new0(Frame, FORMAT_MAX_DEPTH + 1);
    encoder_add_sample(encoder, &(Sample){.depth = FORMAT_MAX_DEPTH + 1, .frames = frames});
    g_autoptr(Profile) profile = fixture_finish(encoder);
    assert_int_equal(profile->stacks[profile->samples[0].stack].depth, FORMAT_MAX_DEPTH);
    assert_int_equal(profile->stacks[profile->samples[0].stack].end, STACK_CUT_DEPTH);
}

static void a_cut_recording_lasts_until_its_last_sample(void **state)
{
    g_autoptr(Encoder) encoder = encoder_with_images();
    encoder_add_sample(encoder, &(Sample){.time_ns = 5 * NS_PER_SECOND});
    encoder_set_totals(encoder, &(RecordingTotals){.elapsed_ns = 3 * NS_PER_SECOND});
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    encoder_add_sample(encoder, &(Sample){.time_ns = 6 * NS_PER_SECOND});
    g_ptr_array_extend_and_steal(pieces, encoder_take(encoder));
    g_autoptr(Profile) profile = fixture_load_pieces(pieces);
    assert_int_equal(profile->totals.elapsed_ns, 4 * NS_PER_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_facts_of_a_recording_survive),
        FIXTURE_TEST(text_is_fit_to_print),
        FIXTURE_TEST(namesakes_in_other_places_stay_apart),
        FIXTURE_TEST(an_inlined_function_is_one_function_everywhere),
        FIXTURE_TEST(labels_and_values_reach_filters_and_breakdowns),
        FIXTURE_TEST(code_without_a_name_goes_to_a_bucket),
        FIXTURE_TEST(repeated_stacks_are_stored_once),
        FIXTURE_TEST(a_stack_beyond_the_limit_is_cut),
        FIXTURE_TEST(a_cut_recording_lasts_until_its_last_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
