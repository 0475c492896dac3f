#include <json.h>
#include <string.h>

#include "profile_fixture.h"
#include "view/advice.h"
#include "view/report.h"

#define USER_HINT \
    "\n[user] is user-mode code that no given file names. Add it: -k FILE, or --symbol-dir DIR.\n"

typedef bool Renderer(const Selection *, const ReportOptions *, GString *, GError **);

static char *render(Renderer *renderer, const Fixture *fixture, Filter filter,
                    ReportOptions options)
{
    g_autoptr(Selection) selection = selection_new(&fixture->profile, &filter);
    GString *out = g_string_new(NULL);
    assert_true(renderer(selection, &options, out, NULL));
    return g_string_free(out, false);
}

// Compares what follows the header.
static void assert_body(Filter filter, ReportOptions options, const char *expected)
{
    g_autofree Fixture *fixture = fixture_typical();
    g_autofree char *text = render(report_text, fixture, filter, options);
    assert_string_equal(strstr(text, "\n\n") + 2, expected);
}

static void assert_json(ReportOptions options, const char *pointer, const char *expected)
{
    g_autofree Fixture *fixture = fixture_typical();
    g_autofree char *text = render(report_json, fixture, (Filter){0}, options);
    json_object *root = json_tokener_parse(text);
    json_object *value = NULL;
    assert_int_equal(json_pointer_get(root, pointer, &value), 0);
    g_autofree char *found = g_strdup(json_object_to_json_string_ext(
        value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
    assert_string_equal(g_strdelimit(found, "\"", '\''), expected);
    json_object_put(root);
}

static void default_report_counts_recursion_once(void **state)
{
    g_autofree Fixture *fixture = fixture_typical();
    g_autofree char *text = render(report_text, fixture, (Filter){0}, (ReportOptions){0});
    assert_string_equal(
        text, "Recording  test.data: x86_64, QEMU 10.0.0, tcg\n"
              "Sampler    gdb, 10.00 s at 7.5 Hz on each vCPU (10 asked), guest paused for 0.250 s "
              "(2.5%)\n"
              "Clock      the host's, for idle time too; stolen time is not known, and counts as "
              "the guest's\n"
              "Samples    150: 82 kernel (54.7%), 18 user (12.0%), 50 idle (33.3%); 3 lost\n"
              "           2 of the kernel's are stuck: halted with interrupts off\n"
              "vCPUs      2 ran; parked in firmware, and not counted: vCPU 2\n"
              "Images     boot/kernel at offset 0xffffffff80000000\n"
              "           stale was not found running\n"
              "Stacks     95.0% whole; cut: 5.0% at unreadable memory\n"
              "Drift      under TCG this sampler's samples drift to traps, devices and timers\n"
              "           cure: record with --sampler direct on QEMU's host, or start the guest "
              "with `qprof record -- COMMAND`\n"
              "Shown      shares of the 100 samples that are not idle\n"
              "\n"
              "    Self   Total  Samples  Function\n"
              "  70.00%  70.00%       70  leaf\n"
              "  18.00%  18.00%       18  [user]\n"
              "  10.00%  50.00%       10  walk\n"
              "   2.00%   2.00%        2  panic\n"
              "   0.00%  77.00%        0  main\n"
              "   0.00%  30.00%        0  fault\n" USER_HINT);
}

static void sorts_by_total_and_says_what_the_limit_left_out(void **state)
{
    assert_body((Filter){0}, (ReportOptions){.order = BREAKDOWN_BY_TOTAL, .limit = 2},
                "    Self   Total  Samples  Function\n"
                "   0.00%  77.00%       77  main\n"
                "  70.00%  70.00%       70  leaf\n"
                "4 more rows; --limit 0 shows all\n" USER_HINT);
}

static void rows_may_be_lines_addresses_images_or_cpus(void **state)
{
    Filter kernel = {.mode = FILTER_MODE_KERNEL, .to_ns = 5000000000, .inlines = true};
    assert_body(kernel, (ReportOptions){.by = BREAKDOWN_LINE, .limit = 2},
                "    Self   Total  Samples  Line\n"
                "  56.25%  56.25%       45  leaf at kernel.c:2\n"
                "  31.25%  31.25%       25  unlock (inlined) at a.h:7\n"
                "6 more rows; --limit 0 shows all\n");
    assert_body((Filter){0}, (ReportOptions){.by = BREAKDOWN_ADDRESS, .limit = 1},
                "    Self   Total  Samples  Address\n"
                "  45.00%  45.00%       45  0xffffffff80003002 leaf+0x2 at kernel.c:2\n"
                "8 more rows; --limit 0 shows all\n" USER_HINT);
    assert_body((Filter){0}, (ReportOptions){.by = BREAKDOWN_IMAGE},
                "    Self   Total  Samples  Image\n"
                "  82.00%  82.00%       82  boot/kernel\n"
                "  18.00%  18.00%       18  [user]\n" USER_HINT);
    assert_body((Filter){0}, (ReportOptions){.layout = REPORT_CPUS},
                "   Share  Samples    Kernel    User    Idle  vCPU\n"
                "  57.00%       57     65.5%    0.0%   34.5%  0\n"
                "  43.00%       43     39.7%   28.6%   31.7%  1\n");
}

static void tree_goes_down_heaviest_first(void **state)
{
    assert_body((Filter){0},
                (ReportOptions){.layout = REPORT_TREE, .min_percent = 5, .unicode = true},
                "   Total    Self  Samples  Function, then its callees\n"
                "  77.00%       -       77  main\n"
                "  50.00%  10.00%       50  ├ walk\n"
                "  40.00%       -       40  │ └ walk\n"
                "  40.00%       -       40  │   └ walk\n"
                "  40.00%  40.00%       40  │     └ leaf\n"
                "  25.00%       -       25  └ fault\n"
                "  25.00%  25.00%       25    └ leaf\n"
                "  18.00%  18.00%       18  [user]\n"
                "   5.00%       -        5  [cut]\n"
                "   5.00%       -        5  └ fault\n"
                "   5.00%   5.00%        5    └ leaf\n"
                "Calls under 5% are left out; --min-percent 0 shows all\n" USER_HINT);
}

static void inverted_tree_keeps_its_heaviest_nodes(void **state)
{
    assert_body((Filter){0}, (ReportOptions){.layout = REPORT_TREE, .inverted = true, .limit = 6},
                "   Total    Self  Samples  Function, then its callers\n"
                "  70.00%  70.00%       70  leaf\n"
                "  40.00%       -       40    walk\n"
                "  40.00%       -       40      walk\n"
                "  40.00%       -       40        walk\n"
                "  40.00%       -       40          main\n"
                "  30.00%       -       30    fault\n" USER_HINT);
}

static void peek_counts_a_recursive_call_once(void **state)
{
    assert_body((Filter){0}, (ReportOptions){.layout = REPORT_PEEK, .peek = "wal"},
                "walk: self 10.00% (10), total 50.00% (50)\n"
                "   Share  Samples  Called by\n"
                "  50.00%       50  main\n"
                "  40.00%       40  walk\n"
                "   Share  Samples  Calls\n"
                "  40.00%       40  leaf\n"
                "  40.00%       40  walk\n");
}

static void json_follows_the_contract(void **state)
{
    ReportOptions plain = {0};
    assert_json(plain, "/sampler", "'gdb'");
    assert_json(plain, "/seconds", "10.0");
    assert_json(plain, "/paused_seconds", "0.25");
    assert_json(plain, "/samples",
                "{'total':150,'kernel':82,'user':18,'idle':50,'stuck':2,'stolen':0,'missed':0,"
                "'selected':100,'lost':3}");
    assert_json(plain, "/parked_cpus", "[2]");
    assert_json(plain, "/images",
                "[{'path':'boot/kernel','offset':'0xffffffff80000000'},"
                "{'path':'stale','offset':null}]");
    assert_json(plain, "/functions/2",
                "{'name':'walk','self':10,'total':50,'image':'boot/kernel','file':'src/kernel.c'}");
}

static void json_has_a_key_for_each_layout(void **state)
{
    assert_json((ReportOptions){.by = BREAKDOWN_LINE}, "/lines/1/line", "3");
    assert_json((ReportOptions){.by = BREAKDOWN_LINE, .limit = 1}, "/functions/5/name", "'fault'");
    assert_json((ReportOptions){.by = BREAKDOWN_ADDRESS}, "/addresses/0/address",
                "'0xffffffff80003002'");
    assert_json((ReportOptions){.by = BREAKDOWN_IMAGE}, "/by_image/0/self", "82");
    assert_json((ReportOptions){.layout = REPORT_CPUS}, "/cpus/1/idle", "20");
    assert_json((ReportOptions){.layout = REPORT_TREE}, "/tree/1",
                "{'name':'walk','depth':1,'self':10,'total':50}");
    assert_json((ReportOptions){.layout = REPORT_PEEK, .peek = "fault"}, "/peek/0/callers",
                "[{'name':'main','total':25},{'name':'[cut]','total':5}]");
}

static void says_what_to_do_about_a_poor_recording(void **state)
{
    static const struct {
        FixtureSample sample;
        const char *advice;
    } cases[] = {
        {{"f", 9, .end = STACK_CUT_DEPTH}, "likely cure: record with a higher --max-stack"},
        {{"f", 9, .end = STACK_CUT_BAD_CALLER}, "  most stop in f\n"},
        {{"[unknown]|f", 9, .end = STACK_CUT_LOOP}, "in code that no given file matches. Add it"},
        {{"g|f", 9, .end = STACK_CUT_LOOP}, "  most stop in g\n"},
        {{"[firmware]", 9, .end = STACK_CUT_LOOP}, "most stop in unpaged code, such as firmware"},
        {{"[unknown]", 9}, "[unknown] is code that no given file names"},
        {{"f", 9, .end = STACK_NOT_WALKED}, "Stacks     not recorded"},
        {{"f", 9, SAMPLE_IDLE}, "--idle shows where it waited"},
        {{"", 9, SAMPLE_PARKED}, "No vCPU ran"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree Fixture *fixture = fixture_new(&cases[i].sample, 1);
        g_autofree char *text = render(report_text, fixture, (Filter){0}, (ReportOptions){0});
        if (!strstr(text, cases[i].advice))
            fail_msg("no '%s' in:\n%s", cases[i].advice, text);
    }
}

static void names_the_qemu_that_the_plugin_needs_only_if_this_one_is_older(void **state)
{
    static const char *const versions[] = {"7.2.22", "9.1.0", "9.2.0", "10.0.2"};
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        g_autofree Fixture *fixture =
            fixture_new(&(FixtureSample){"f", 9, .end = STACK_CUT_TORN}, 1);
        fixture->profile.setup.qemu_version = qemu_version_parse(versions[i]);
        g_autofree char *text = render(report_text, fixture, (Filter){0}, (ReportOptions){0});
        assert_non_null(strstr(text, "use the plugin"));
        assert_int_equal(strstr(text, "on QEMU 9.2 or later") != NULL, i < 2);
    }
}

static void offers_no_sampler_that_would_refuse(void **state)
{
    static const struct {
        RecordingSetup setup;
        bool direct;
        bool plugin;
    } cases[] = {
        {{.arch = "riscv64", .qemu_version = {7, 2, "7.2.22"}}, false, true},
        {{.arch = "riscv64", .qemu_version = {8, 1, "8.1.0"}}, true, true},
        {{.arch = "arm",
          .qemu_version = {10, 0, "10.0.2"},
          .obstacles = {{"plugin", "one thread"}}},
         true,
         false},
        {{.arch = "arm", .qemu_version = {10, 0, "10.0.2"}, .obstacles = {{"direct", "no rights"}}},
         false,
         true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *cure = advice_on_drift(&(Profile){.setup = cases[i].setup});
        assert_int_equal(strstr(cure, "--sampler direct") != NULL, cases[i].direct);
        assert_int_equal(strstr(cure, "qprof record --") != NULL, cases[i].plugin);
    }
}

static void a_32_bit_file_that_moved_down_has_a_negative_offset(void **state)
{
    g_autofree Fixture *fixture = fixture_new(&(FixtureSample){"f", 9}, 1);
    fixture->profile.setup.arch = "i386";
    g_autofree char *text = render(report_text, fixture, (Filter){0}, (ReportOptions){0});
    assert_non_null(strstr(text, "at offset -0x80000000\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(default_report_counts_recursion_once),
        cmocka_unit_test(sorts_by_total_and_says_what_the_limit_left_out),
        cmocka_unit_test(rows_may_be_lines_addresses_images_or_cpus),
        cmocka_unit_test(tree_goes_down_heaviest_first),
        cmocka_unit_test(inverted_tree_keeps_its_heaviest_nodes),
        cmocka_unit_test(peek_counts_a_recursive_call_once),
        cmocka_unit_test(json_follows_the_contract),
        cmocka_unit_test(json_has_a_key_for_each_layout),
        cmocka_unit_test(says_what_to_do_about_a_poor_recording),
        cmocka_unit_test(names_the_qemu_that_the_plugin_needs_only_if_this_one_is_older),
        cmocka_unit_test(offers_no_sampler_that_would_refuse),
        cmocka_unit_test(a_32_bit_file_that_moved_down_has_a_negative_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
