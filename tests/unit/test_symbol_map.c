#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "object/map/symbol_map.h"

#define CLEAN "c0001000 T first\nc0001040 t a::b(int, char const*)\nc0001080 T _etext\n"

// Each function's extent and name, or the error.
static char *describe(const char *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SymbolMap) map = symbol_map_parse((const uint8_t *)bytes, size, "map", &error);
    if (!map)
        return g_strdup(error->message);
    SymbolTable table = map->object.symbols;
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < table.count; i++) {
        const Symbol *symbol = &table.symbols[i];
        g_string_append_printf(text, "%x-%x %s;", (unsigned)symbol->start, (unsigned)symbol->end,
                               symbol->name);
    }
    return g_string_free(text, false);
}

static void assert_reads(const char *text, const char *expected)
{
    g_autofree char *found = describe(text, strlen(text));
    assert_string_equal(found, expected);
}

static void test_saved_forms_read_like_the_clean_one(void **state)
{
    const char *expected = "c0001000-c0001040 first;c0001040-c0001080 a::b(int, char const*);";
    const char *forms[] = {
        CLEAN,
        "00000003\n" CLEAN,
        "\xef\xbb\xbf" CLEAN,
        "/ # cat /proc/kallsyms\r\n\x1b[0m" CLEAN "/ # \x1b[6n",
        "\x1b]0;title\a\x1b(B" CLEAN,
        "\x1b]0;title that was cut short\n" CLEAN,
        "         U missing\n00000010 A constant\n" CLEAN,
        "C0001080 T _etext\r\nC0001000 T first \r\nC0001040 t a::b(int, char const*)",
        "[ 1.5] 0xc0001000\tT\tfirst\t[mod]\r[ 1.6] c0001040 t a::b(int, char const*) [mod]\r"
        "c0001080 T _etext [mod]\r",
        "k:c0001000 00000040 T first\tk.c:3\nk:c0001040 00000040 t a::b(int, char const*)\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
        assert_reads(forms[i], expected);
    const char *encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE"};
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        gsize size = 0;
        g_autofree char *wide = g_convert(CLEAN, -1, encodings[i], "UTF-8", NULL, &size, NULL);
        g_autofree char *found = describe(wide, size);
        assert_string_equal(found, expected);
    }
}

static void test_names_end_with_the_text(void **state)
{
    assert_reads("1000 T f\n1010 R data\n", "1000-1010 f;");
    assert_reads("1000 T f\n9000 D data\n9010 W weak_data\n", "1000-2000 f;");
    assert_reads("1000 T f\n901000 W g\n", "1000-2000 f;901000-902000 g;");
    assert_reads("1000 T __lock_text_start\n1000 t f\n", "1000-2000 f;");
    assert_reads("1000 T f()\n1010 t f() [clone .cold]\n", "1000-1010 f();1010-2000 f();");
}

static void test_useless_maps_say_why(void **state)
{
    const char *cases[][2] = {
        {"00000000 T f\n00000000 t g\n", "kptr_restrict"},
        {"ffffffffffffffff B The real System.map is elsewhere\n", "lists no functions"},
        {"", "has no lines"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found = describe(cases[i][0], strlen(cases[i][0]));
        assert_non_null(strstr(found, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_saved_forms_read_like_the_clean_one),
        cmocka_unit_test(test_names_end_with_the_text),
        cmocka_unit_test(test_useless_maps_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
