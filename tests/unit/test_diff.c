// Comparisons of generated profiles, whose true shares are known.
#include <math.h>

#include "diff/diff_noise.h"
#include "diff/diff_output.h"
#include "profile_fixture.h"

#define MAX_FUNCTIONS 240
#define MAX_SIDE DIFF_MAX_RECORDINGS_ADVISED
#define SAMPLE_NS INT64_C(500000)

// main calls f0, f1 and so on.
typedef struct {
    double costs[MAX_FUNCTIONS]; // of each, in samples
    unsigned streak;             // samples in a row that fall in one function
    bool phased;                 // each function runs once, for exactly its cost
    bool marked;
    bool counted; // one sample for each function, with its cost as the weight
} Workload;

typedef struct {
    Fixture *fixture;
    GArray *samples;
    ProfileMark marks[2];
    Selection *selection;
} Run;

static GRand *dice;

static uint32_t draw(const Workload *workload, double sum, size_t sample)
{
    double left = workload->phased ? (double)sample : g_rand_double(dice) * sum;
    uint32_t function = 0;
    while (function + 1 < MAX_FUNCTIONS && left >= workload->costs[function])
        left -= workload->costs[function++];
    return function;
}

static Fixture *fixture_of_functions(const Workload *workload)
{
    Fixture *fixture = fixture_new(&(FixtureSample){"main", 0}, 1);
    for (uint32_t i = 0; i < MAX_FUNCTIONS; i++) {
        g_autofree char *name = g_strdup_printf("f%u", i);
        fixture->stacks[fixture->profile.stack_count++] =
            (ProfileStack){fixture_location(fixture, name), 1, 2};
        fixture->weights[i] = (uint64_t)workload->costs[i];
    }
    return fixture;
}

static Run *run_new(const Workload *workload)
{
    static const Filter everything;
    Run *run = g_new0(Run, 1);
    run->fixture = fixture_of_functions(workload);
    run->samples = g_array_new(false, false, sizeof(ProfileSample));
    double sum = 0;
    for (uint32_t i = 0; i < MAX_FUNCTIONS; i++)
        sum += workload->costs[i];
    size_t count = workload->counted ? MAX_FUNCTIONS : (size_t)sum;
    uint32_t function = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % MAX(workload->streak, 1) == 0)
            function = workload->counted ? i : draw(workload, sum, i);
        ProfileSample sample = {(int64_t)i * SAMPLE_NS, function + 2};
        g_array_append_val(run->samples, sample);
    }
    Profile *profile = &run->fixture->profile;
    profile->samples = (void *)run->samples->data;
    profile->sample_count = count;
    profile->own_weights = profile->weights = workload->counted ? profile->weights : NULL;
    profile->setup.event = workload->counted ? EVENT_INSTRUCTIONS : EVENT_TIME;
    profile->setup.sampler = "plugin";
    profile->setup.stops_machine = false;
    profile->totals = (RecordingTotals){.elapsed_ns = (int64_t)count * SAMPLE_NS};
    run->marks[0] = (ProfileMark){0, "start"};
    run->marks[1] = (ProfileMark){profile->totals.elapsed_ns, "stop"};
    profile->marks = run->marks;
    profile->mark_count = workload->marked ? 2 : 0;
    run->selection = selection_new(profile, &everything);
    return run;
}

static void run_free(Run *run)
{
    selection_free(run->selection);
    g_array_unref(run->samples);
    g_free(run->fixture);
    g_free(run);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

static Diff *compare_sides(const Workload *before, const Workload *after, uint32_t count,
                           double noise)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)run_free);
    const Selection *selections[2 * MAX_SIDE];
    for (uint32_t i = 0; i < 2 * count; i++) {
        Run *run = run_new(i < count ? &before[i] : &after[i - count]);
        g_ptr_array_add(runs, run);
        selections[i] = run->selection;
    }
    Diff *diff = diff_new((DiffInput){selections, count}, (DiffInput){selections + count, count},
                          TALLY_FUNCTIONS, noise, NULL);
    assert_non_null(diff);
    return diff;
}

static Diff *compare(const Workload *before, const Workload *after)
{
    return compare_sides(before, after, 1, DIFF_DEFAULT_NOISE);
}

static const DiffMeasure *measure(const Diff *diff, const char *name, TallyKind kind)
{
    guint i = 0;
    while (strcmp(g_array_index(diff->functions, DiffFunction, i).name, name) != 0)
        assert_true(++i < diff->functions->len);
    return &g_array_index(diff->functions, DiffFunction, i).measures[kind];
}

// Such as "f1 slower, f0 faster"; the largest change comes first.
static const char *flags(const Diff *diff)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < diff->functions->len; i++) {
        const DiffFunction *function = &g_array_index(diff->functions, DiffFunction, i);
        DiffVerdict verdict = function->measures[TALLY_SELF].verdict;
        if (verdict != DIFF_SAME)
            g_string_append_printf(text, "%s%s %s", text->len ? ", " : "", function->name,
                                   diff_verdict_name(verdict));
    }
    return g_intern_string(text->str);
}

// 4,000 samples, a fifth of them in f0, and a long tail.
static Workload typical(void)
{
    Workload workload = {{800}};
    for (int i = 1; i < MAX_FUNCTIONS; i++)
        workload.costs[i] = 529.0 / i;
    return workload;
}

static int count_alarms(const Workload *workload, double noise)
{
    int alarms = 0;
    for (int i = 0; i < 40; i++) {
        g_autoptr(Diff) diff = compare_sides(workload, workload, 1, noise);
        alarms += *flags(diff) != '\0';
    }
    return alarms;
}

static void hundreds_of_unchanged_functions_raise_no_alarm(void **state)
{
    Workload workload = typical();
    assert_in_range(count_alarms(&workload, 0), 0, 2);
}

static void correlated_samples_raise_no_alarm(void **state)
{
    Workload workload = {{1000, 1000, 800, 600, 600}, .streak = 20};
    assert_in_range(count_alarms(&workload, 0), 0, 4);
}

static void a_doubled_function_is_flagged_alone(void **state)
{
    Workload before = typical();
    Workload after = typical();
    after.costs[0] *= 2;
    for (int i = 0; i < 20; i++) {
        g_autoptr(Diff) diff = compare(&before, &after);
        assert_string_equal(flags(diff), "f0 slower");
        const DiffMeasure *self = measure(diff, "f0", TALLY_SELF);
        assert_true(self->change.low < 0.2 && 0.2 < self->change.high);
        assert_true(self->share.low < 1 / 3.0 - 0.2 && 1 / 3.0 - 0.2 < self->share.high);
        assert_float_equal(diff_regression(diff), 0.2, 0.06);
    }
}

static void a_dominant_function_does_not_set_the_scale(void **state)
{
    g_autoptr(Diff) diff =
        compare(&(Workload){{8000, 700, 700, 600}}, &(Workload){{1000, 700, 700, 600}});
    assert_string_equal(flags(diff), "f0 faster");
    assert_true(measure(diff, "f1", TALLY_SELF)->share.low > 0.1);
    assert_float_equal(diff->saved, 0.7, 0.03);
    assert_int_equal(measure(diff, "main", TALLY_TOTAL)->verdict, DIFF_FASTER);
    assert_true(diff_regression(diff) == 0);
}

// As when a program makes a third of its system calls. The smaller functions decide the scale.
static void most_large_functions_may_change_together(void **state)
{
    Workload before = {.marked = true};
    Workload after = before;
    for (unsigned i = 0; i < 100; i++) {
        before.costs[i] = i < 10 ? 600 : i < 14 ? 2000 : 30;
        after.costs[i] = i < 10 ? 200 : before.costs[i];
    }
    g_autoptr(Diff) diff = compare(&before, &after);
    for (unsigned i = 0; i < 14; i++) {
        g_autofree char *name = g_strdup_printf("f%u", i);
        assert_int_equal(measure(diff, name, TALLY_SELF)->verdict,
                         i < 10 ? DIFF_FASTER : DIFF_SAME);
    }
    assert_int_equal(diff->warnings->len, 1);
    assert_non_null(strstr(diff->warnings->pdata[0], "most of the larger functions"));
}

static void functions_appear_and_vanish(void **state)
{
    g_autoptr(Diff) diff =
        compare(&(Workload){{2000, 0, 900, 900, 3}}, &(Workload){{0, 200, 900, 900, 0, 3}});
    assert_string_equal(flags(diff), "f0 faster, f1 slower");
    g_autoptr(Diff) disjoint = compare(&(Workload){{900}}, &(Workload){{0, 900}});
    assert_string_equal(flags(disjoint), "f0 faster, f1 slower");
}

static void no_interval_saves_more_than_all_of_the_time(void **state)
{
    const Workload before = {{90, 10}, .phased = true};
    const Workload after = {{2, 10}, .phased = true};
    g_autoptr(Diff) diff = compare(&before, &after);
    assert_true(measure(diff, "f0", TALLY_SELF)->change.low == -1);
}

static void long_phases_are_not_taken_for_noise(void **state)
{
    g_autoptr(Diff) diff = compare(&(Workload){{1000, 1000, 1000, 1000}, .phased = true},
                                   &(Workload){{1000, 100, 1000, 1000}, .phased = true});
    assert_string_equal(flags(diff), "f1 faster");
}

static void the_floor_hides_drift_and_falls_with_more_recordings(void **state)
{
    Workload before[4];
    Workload after[4];
    for (int i = 0; i < 4; i++) {
        before[i] = (Workload){{9000, 9000, 9000, 9000}};
        after[i] = (Workload){{11900, 9000, 9000, 9000}};
    }
    g_autoptr(Diff) one = compare(before, after);
    assert_string_equal(flags(one), "");
    g_autoptr(Diff) several = compare_sides(before, after, 4, DIFF_DEFAULT_NOISE);
    assert_string_equal(flags(several), "f0 slower");

    after[0].costs[0] = 40000;
    g_autoptr(Diff) erratic = compare_sides(before, after, 4, DIFF_DEFAULT_NOISE);
    assert_string_equal(flags(erratic), "");
}

static double normal(void)
{
    return sqrt(-2 * log(1 - g_rand_double(dice))) * cos(2 * G_PI * g_rand_double(dice));
}

// 15,000 samples in 60 functions, of which MINOR has 0.6%.
#define MINOR "f0"
static Workload kernel_like(double minor_factor)
{
    Workload workload = {{90 * minor_factor}};
    for (int i = 1; i < 60; i++)
        workload.costs[i] = 3200.0 / i;
    return workload;
}

// In each run, every function's cost is off by a factor with this standard deviation.
static Diff *compare_noisy(Workload before, Workload after, uint32_t count, double deviation,
                           double noise)
{
    Workload runs[2 * MAX_SIDE];
    for (uint32_t i = 0; i < 2 * count; i++) {
        runs[i] = i < count ? before : after;
        for (int function = 0; function < MAX_FUNCTIONS; function++)
            runs[i].costs[function] *= exp(deviation * normal());
    }
    return compare_sides(runs, runs + count, count, noise);
}

static void four_recordings_a_side_show_a_small_function_halved(void **state)
{
    int found = 0;
    for (int i = 0; i < 20; i++) {
        g_autoptr(Diff) diff =
            compare_noisy(kernel_like(1), kernel_like(0.5), 4, 0.07, DIFF_DEFAULT_NOISE);
        found += strcmp(flags(diff), MINOR " faster") == 0;
    }
    assert_in_range(found, 16, 20);
}

// A scatter of 0.3 is far beyond the assumed noise, so only the recordings can tell of it.
static void runs_that_scatter_raise_no_alarm(void **state)
{
    for (uint32_t count = 1; count <= 4; count *= 2) {
        int alarms = 0;
        for (int i = 0; i < 20; i++) {
            g_autoptr(Diff) diff = compare_noisy(kernel_like(1), kernel_like(1), count,
                                                 i % 2 ? 0.3 : 0.07, DIFF_DEFAULT_NOISE);
            alarms += *flags(diff) != '\0';
        }
        assert_in_range(alarms, 0, 1);
    }
}

static void the_recordings_that_are_advised_settle_a_likely_change(void **state)
{
    int advised = 0;
    int settled = 0;
    for (int i = 0; i < 20; i++) {
        g_autoptr(Diff) first =
            compare_noisy(kernel_like(1), kernel_like(0.4), 1, 0.07, DIFF_DEFAULT_NOISE);
        uint32_t needed = measure(first, MINOR, TALLY_SELF)->recordings_needed;
        if (!needed)
            continue;
        g_autoptr(Diff) second =
            compare_noisy(kernel_like(1), kernel_like(0.4), needed, 0.07, DIFF_DEFAULT_NOISE);
        advised++;
        settled += measure(second, MINOR, TALLY_SELF)->verdict == DIFF_FASTER;
    }
    assert_in_range(advised, 16, 20);
    assert_true(settled >= 0.8 * advised);
}

static void no_floor_is_left_without_assumed_noise(void **state)
{
    Workload before = {{260, 20000, 10000, 10000}};
    Workload after = {{116, 20000, 10000, 10000}};
    g_autoptr(Diff) trusting = compare_sides(&before, &after, 1, 0);
    assert_string_equal(flags(trusting), "f0 faster");
    g_autoptr(Diff) wary = compare(&before, &after);
    assert_string_equal(flags(wary), "");
    assert_string_equal(g_array_index(wary->functions, DiffFunction, 0).name, "f0");
}

static void marks_give_seconds_and_settle_a_tie(void **state)
{
    g_autoptr(Diff) diff = compare(&(Workload){{9000, 1000}, .marked = true},
                                   &(Workload){{2000, 1000}, .marked = true});
    assert_string_equal(flags(diff), "f0 faster");
    assert_float_equal(diff->before.seconds, 5, 1e-6);
    assert_float_equal(diff->after.seconds, 1.5, 1e-6);
    assert_float_equal(measure(diff, "f0", TALLY_SELF)->after_amount, 1, 0.05);
    assert_int_equal(diff->length_verdict, DIFF_FASTER);
}

static void a_slower_host_is_no_regression_but_a_far_longer_run_is(void **state)
{
    Workload before = {{900, 900, 900}, .marked = true};
    g_autoptr(Diff) host = compare(&before, &(Workload){{1300, 1300, 1300}, .marked = true});
    assert_true(diff_regression(host) == 0);
    g_autoptr(Diff) longer = compare(&before, &(Workload){{2700, 2700, 2700}, .marked = true});
    assert_string_equal(flags(longer), "");
    assert_float_equal(diff_regression(longer), 2, 1e-6);
}

static void instructions_are_compared_exactly(void **state)
{
    g_autoptr(Diff) diff = compare(&(Workload){{5e12, 70, 9}, .counted = true, .marked = true},
                                   &(Workload){{5e12 + 1, 70, 7}, .counted = true, .marked = true});
    assert_string_equal(flags(diff), "f2 faster, f0 slower");
    assert_int_equal(diff->warnings->len, 0);
    g_autoptr(GString) text = g_string_new(NULL);
    diff_text(diff, &(DiffOptions){"old", "new"}, text);
    assert_non_null(strstr(text->str, "5000000000079 -> 5000000000078 instructions: -1 "));
    diff_json(diff, text);
    assert_non_null(strstr(text->str, "5000000000001,"));
}

static void counts_that_vary_within_a_side_are_no_change(void **state)
{
    Workload before[] = {{{100, 50}, .counted = true}, {{110, 50}, .counted = true}};
    Workload after[] = {{{108, 51}, .counted = true}, {{120, 51}, .counted = true}};
    g_autoptr(Diff) diff = compare_sides(before, after, 2, DIFF_DEFAULT_NOISE);
    assert_string_equal(flags(diff), "f1 slower");
    assert_non_null(strstr(diff->warnings->pdata[0], "no marks bound"));
}

static Diff *compare_runs(const Run *before, const Run *after, GError **error)
{
    const Selection *selections[] = {before->selection, after->selection};
    return diff_new((DiffInput){selections, 1}, (DiffInput){selections + 1, 1}, TALLY_FUNCTIONS, 0,
                    error);
}

static void assert_refused(const Run *before, const Run *after, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_null(compare_runs(before, after, &error));
    assert_non_null(strstr(error->message, reason));
}

static void unlike_recordings_are_refused_or_warned_of(void **state)
{
    g_autoptr(Run) run = run_new(&(Workload){{500, 500}});
    g_autoptr(Run) other = run_new(&(Workload){{500, 500}});
    g_autoptr(Run) counted = run_new(&(Workload){{500, 500}, .counted = true});
    g_autoptr(Run) empty = run_new(&(Workload){{0}});
    assert_refused(run, counted, "events differ (time and instructions)");
    assert_refused(empty, run, "no samples");
    other->fixture->profile.setup.sampler = "direct";
    g_autoptr(Diff) diff = compare_runs(run, other, NULL);
    assert_non_null(strstr(diff->warnings->pdata[0], "sampler (plugin and direct)"));
    other->fixture->profile.setup.arch = "arm";
    assert_refused(run, other, "architectures differ");
}

static int seed(void **state)
{
    dice = g_rand_new_with_seed(1);
    return 0;
}

static int unseed(void **state)
{
    g_rand_free(dice);
    return 0;
}

#define SEEDED(test) cmocka_unit_test_setup_teardown(test, seed, unseed)

static bool is_slower(double before, double after, double stolen)
{
    const double samples = 3000;
    DiffNoise noise = {{1, 1}, {stolen, stolen}, .deviations = 4, .assumed = 0.4};
    DiffContrast contrast = {{before, after}, {before / samples, after / samples}};
    return diff_noise_change(&noise, &contrast).low > 0;
}

// Identical runs of Linux on a busy host give its APIC's writes either of these small shares.
static void a_busy_host_widens_the_margin_of_small_functions(void **state)
{
    assert_true(is_slower(0.005, 0.025, 0));
    assert_false(is_slower(0.005, 0.025, 0.78));
    assert_true(is_slower(0.2, 0.4, 0.78));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(hundreds_of_unchanged_functions_raise_no_alarm),
        SEEDED(correlated_samples_raise_no_alarm),
        SEEDED(a_doubled_function_is_flagged_alone),
        SEEDED(a_dominant_function_does_not_set_the_scale),
        SEEDED(most_large_functions_may_change_together),
        SEEDED(functions_appear_and_vanish),
        SEEDED(no_interval_saves_more_than_all_of_the_time),
        SEEDED(long_phases_are_not_taken_for_noise),
        SEEDED(the_floor_hides_drift_and_falls_with_more_recordings),
        SEEDED(four_recordings_a_side_show_a_small_function_halved),
        SEEDED(runs_that_scatter_raise_no_alarm),
        SEEDED(the_recordings_that_are_advised_settle_a_likely_change),
        SEEDED(no_floor_is_left_without_assumed_noise),
        SEEDED(marks_give_seconds_and_settle_a_tie),
        SEEDED(a_slower_host_is_no_regression_but_a_far_longer_run_is),
        SEEDED(instructions_are_compared_exactly),
        SEEDED(counts_that_vary_within_a_side_are_no_change),
        SEEDED(unlike_recordings_are_refused_or_warned_of),
        cmocka_unit_test(a_busy_host_widens_the_margin_of_small_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
