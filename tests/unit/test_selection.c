// The filters, seen through the folded export, which shows a selection whole.
#include <stdlib.h>

#include "export/export.h"
#include "profile_fixture.h"

static void assert_folds_to(const Fixture *fixture, const Filter *filter, const char *expected)
{
    g_autoptr(Selection) selection = selection_new(&fixture->profile, filter);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    export_find("folded")->write(selection, out);
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text, expected);
    free(text);
}

// Clears the filter.
static void assert_typical_folds_to(Filter filter, const char *expected)
{
    g_autofree Fixture *fixture = fixture_typical();
    assert_folds_to(fixture, &filter, expected);
    filter_clear(&filter);
}

static void shows_busy_stacks_root_first(void **state)
{
    assert_typical_folds_to((Filter){0}, "[cut];fault;leaf 5\n"
                                         "[user] 18\n"
                                         "main;fault;leaf 25\n"
                                         "main;panic 2\n"
                                         "main;walk 10\n"
                                         "main;walk;walk;walk;leaf 40\n");
}

static void focus_and_ignore_judge_whole_stacks(void **state)
{
    assert_typical_folds_to((Filter){.focus = filter_compile("^fault$", NULL)},
                            "[cut];fault;leaf 5\nmain;fault;leaf 25\n");
    assert_typical_folds_to((Filter){.ignore = filter_compile("main|cut", NULL)}, "[user] 18\n");
    assert_typical_folds_to(
        (Filter){.focus = filter_compile("walk", NULL), .ignore = filter_compile("leaf", NULL)},
        "main;walk 10\n");
}

static void hide_gives_time_to_the_caller_and_drops_empty_stacks(void **state)
{
    assert_typical_folds_to((Filter){.hide = filter_compile("leaf|fault|user|walk", NULL)},
                            "main 75\nmain;panic 2\n");
    assert_typical_folds_to(
        (Filter){.focus = filter_compile("walk", NULL), .hide = filter_compile("walk", NULL)},
        "main 10\nmain;leaf 40\n");
}

static void inlined_functions_match_always_and_show_on_request(void **state)
{
    assert_typical_folds_to((Filter){.focus = filter_compile("unlock", NULL)},
                            "main;fault;leaf 25\n");
    assert_typical_folds_to((Filter){.focus = filter_compile("unlock", NULL), .inlines = true},
                            "main;fault;leaf;unlock 25\n");
}

static void mode_and_idle_choose_kinds(void **state)
{
    assert_typical_folds_to((Filter){.mode = FILTER_MODE_USER, .idle = true}, "[user] 18\n");
    assert_typical_folds_to((Filter){.mode = FILTER_MODE_KERNEL,
                                     .idle = true,
                                     .ignore = filter_compile("walk|fault", NULL)},
                            "[idle] 20\nmain;halt 30\nmain;panic 2\n");
}

static void time_includes_its_start_but_not_its_end(void **state)
{
    assert_typical_folds_to((Filter){.from_ns = 1000000000, .to_ns = 3000000000},
                            "main;fault;leaf 25\nmain;walk 10\n");
}

static void counts_follow_cpus_but_not_patterns(void **state)
{
    g_autofree Fixture *fixture = fixture_typical();
    g_auto(Filter) filter = {
        .cpus = g_array_new(false, false, sizeof(CpuRange)),
        .focus = filter_compile("leaf", NULL),
    };
    CpuRange range = {1, 2};
    g_array_append_val(filter.cpus, range);
    g_autoptr(Selection) selection = selection_new(&fixture->profile, &filter);
    assert_int_equal(counts_total(&selection->counts), 25 + 18 + 20);
    assert_int_equal(selection->counts.selected, 25);
    assert_true(counts_stayed_parked(&selection->cpus[2]));

    assert_int_equal(selection->sample_frames[0], SELECTION_ROOT);
    const SelectionFrame *innermost = &selection->frames[selection->sample_frames[2]];
    assert_string_equal(selection_function(selection, innermost->function)->name, "leaf");
    assert_int_equal(innermost->line, 3);
}

static void a_pattern_may_be_a_short_name(void **state)
{
    g_autoptr(GRegex) pattern = filter_compile("^Vector::append$", NULL);
    assert_true(filter_matches(pattern, "Vector<int>::append(int)"));
    assert_false(filter_matches(pattern, "Vector<int>::append_all(int)"));
}

static void folded_keeps_a_name_one_frame_and_merges_namesakes(void **state)
{
    const FixtureSample samples[] = {
        {"main|fill<[u8; 4]>", 1},
        {"main|init@a.c", 2},
        {"main|init@b.c", 3},
        {"sampled_alone", 4, .end = STACK_NOT_WALKED},
    };
    g_autofree Fixture *fixture = fixture_new(samples, G_N_ELEMENTS(samples));
    assert_folds_to(fixture, &(Filter){0}, "main;fill<[u8, 4]> 1\nmain;init 5\nsampled_alone 4\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_busy_stacks_root_first),
        cmocka_unit_test(focus_and_ignore_judge_whole_stacks),
        cmocka_unit_test(hide_gives_time_to_the_caller_and_drops_empty_stacks),
        cmocka_unit_test(inlined_functions_match_always_and_show_on_request),
        cmocka_unit_test(mode_and_idle_choose_kinds),
        cmocka_unit_test(time_includes_its_start_but_not_its_end),
        cmocka_unit_test(counts_follow_cpus_but_not_patterns),
        cmocka_unit_test(a_pattern_may_be_a_short_name),
        cmocka_unit_test(folded_keeps_a_name_one_frame_and_merges_namesakes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
