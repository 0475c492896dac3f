// The filters, seen through the folded export, which shows a selection whole.
#include <stdlib.h>

#include "export/export.h"
#include "profile_fixture.h"

static Pattern *pattern_of(const char *text)
{
    return pattern_new((const char *const[]){text, NULL}, NULL);
}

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
    assert_typical_folds_to((Filter){.focus = pattern_of("^fault$")},
                            "[cut];fault;leaf 5\nmain;fault;leaf 25\n");
    assert_typical_folds_to((Filter){.ignore = pattern_of("main|cut")}, "[user] 18\n");
    assert_typical_folds_to((Filter){.focus = pattern_of("walk"), .ignore = pattern_of("leaf")},
                            "main;walk 10\n");
}

static void hide_gives_time_to_the_caller_and_drops_empty_stacks(void **state)
{
    assert_typical_folds_to((Filter){.hide = pattern_of("leaf|fault|user|walk")},
                            "main 75\nmain;panic 2\n");
    assert_typical_folds_to((Filter){.focus = pattern_of("walk"), .hide = pattern_of("walk")},
                            "main 10\nmain;leaf 40\n");
}

static void inlined_functions_match_always_and_show_on_request(void **state)
{
    assert_typical_folds_to((Filter){.focus = pattern_of("unlock")}, "main;fault;leaf 25\n");
    assert_typical_folds_to((Filter){.focus = pattern_of("unlock"), .inlines = true},
                            "main;fault;leaf;unlock 25\n");
}

static void mode_and_idle_choose_kinds(void **state)
{
    assert_typical_folds_to((Filter){.mode = FILTER_MODE_USER, .idle = true}, "[user] 18\n");
    assert_typical_folds_to(
        (Filter){.mode = FILTER_MODE_KERNEL, .idle = true, .ignore = pattern_of("walk|fault")},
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
        .focus = pattern_of("leaf"),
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
    g_autoptr(Pattern) pattern = pattern_of("^Vector::append$");
    assert_true(pattern_matches(pattern, &(ProfileFunction){"Vector<int>::append(int)"}));
    assert_false(pattern_matches(pattern, &(ProfileFunction){"Vector<int>::append_all(int)"}));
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

static void test_a_pattern_is_also_a_literal_name(void **state)
{
    static const struct {
        const char *text, *name;
        bool matches;
    } cases[] = {
        {"sys$read", "Kernel::Process::sys$read(int)", true},
        {"sys$read|sys$write", "sys$write", true},
        {"^sys\\$read$", "sys$read", true},
        {"read$", "sys$readv", false},
        {"SYSTEM_$$_MOVE$formal", "SYSTEM_$$_MOVE$formal$formal", true},
        {"operator[]", "Vector<int>::operator[](unsigned long)", true},
        {"operator++", "Iterator::operator++()", true},
        {"copy(char*, int)", "copy(char*, int)", true},
        {"main.(*Pool).get", "main.(*Pool).get", true},
        {"[user]", "[user]", true},
        {"[user]", "schedule", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pattern) pattern = pattern_of(cases[i].text);
        assert_int_equal(pattern_matches(pattern, &(ProfileFunction){cases[i].name}),
                         cases[i].matches);
    }
    assert_null(pattern_of("("));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pattern_is_also_a_literal_name),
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
