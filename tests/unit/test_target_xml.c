#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "qemu/gdb/target_xml.h"

// `context` is names and documents in turn, then NULL.
static char *fetch(void *context, const char *name, GError **error)
{
    for (const char **pair = context; *pair; pair += 2) {
        if (strcmp(pair[0], name) == 0)
            return g_strdup(pair[1]);
    }
    error_set(error, ERROR_FAILED, "no %s", name);
    return NULL;
}

static void assert_register(const TargetXml *target, const char *name, unsigned number,
                            unsigned offset)
{
    const TargetRegister *found = target_xml_find(target, name);
    assert_non_null(found);
    assert_int_equal(found->number, number);
    assert_int_equal(found->offset, offset);
}

static void numbers_registers_across_includes(void **state)
{
    const char *documents[] = {
        "target.xml",
        "<?xml version='1.0'?><!DOCTYPE target SYSTEM 'gdb-target.dtd'><target>"
        "<architecture> toy </architecture><xi:include href='a.xml'/><xi:include href='b.xml'/>"
        "</target>",
        "a.xml",
        "<feature><reg name='r0' bitsize='64'/><!--reg name='hidden' bitsize='64'/>\n"
        "<reg name='hidden' bitsize='64'/--><reg name='r1' bitsize='32'/>"
        "<reg name='status' bitsize='32' regnum='25'/></feature>",
        "b.xml",
        "<feature><reg name='after' bitsize='80'/><reg name='early' bitsize='16' regnum='2'/>"
        "</feature>",
        NULL};
    g_autoptr(TargetXml) target = target_xml_read(fetch, (void *)documents, NULL);
    assert_non_null(target);
    assert_string_equal(target->architecture, "toy");
    assert_null(target_xml_find(target, "hidden"));
    assert_register(target, "r0", 0, 0);
    assert_register(target, "r1", 1, 8);
    assert_register(target, "early", 2, 12);
    assert_register(target, "status", 25, 14);
    assert_register(target, "after", 26, 18);
}

static void refuses_bad_documents(void **state)
{
    const char *cases[][2] = {
        {"<target><xi:include href='target.xml'/></target>", "includes over"},
        {"<target><xi:include href='gone.xml'/></target>", "no gone.xml"},
        {"<target><reg name='r0'/></target>", "bad name, size or number"},
        {"<target><reg name='r0' bitsize='8' regnum='-1'/></target>", "bad name, size or number"},
        {"<target>", "target.xml"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *documents[] = {"target.xml", cases[i][0], NULL};
        g_autoptr(GError) error = NULL;
        assert_null(target_xml_read(fetch, (void *)documents, &error));
        assert_true(error_is(error, ERROR_FAILED));
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_registers_across_includes),
        cmocka_unit_test(refuses_bad_documents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
