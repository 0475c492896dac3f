/* The demo's boot arguments. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/options.h"

static void test_defaults_are_slow_and_endless(void **state)
{
    struct options options;
    char line[] = "  ";
    assert_null(options_parse(&options, line));
    assert_false(options.regions_tree || options.zones_arithmetic || options.hpet_whole);
    assert_int_equal(options.runs, 0);
    assert_int_equal(options.idle_ms, 100);
}

static void test_a_later_word_wins(void **state)
{
    struct options options;
    char line[] = "runs=3 regions=tree  hpet=whole zones=arithmetic hpet=halves runs=12 idle=0";
    assert_null(options_parse(&options, line));
    assert_true(options.regions_tree && options.zones_arithmetic);
    assert_false(options.hpet_whole);
    assert_int_equal(options.runs, 12);
    assert_int_equal(options.idle_ms, 0);
}

static void test_a_bad_word_is_named(void **state)
{
    const char *words[] = {"fast",    "regions=",     "regions=trees",
                           "runs=",   "runs=0",       "runs=-1",
                           "runs=2x", "idle=1000001", "runs=18446744073709551617"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        struct options options;
        g_autofree char *line = g_strdup_printf("hpet=whole %s runs=1", words[i]);
        const char *bad_word = options_parse(&options, line);
        assert_non_null(bad_word);
        assert_string_equal(bad_word, words[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_are_slow_and_endless),
        cmocka_unit_test(test_a_later_word_wins),
        cmocka_unit_test(test_a_bad_word_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
