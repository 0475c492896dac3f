#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <unistd.h>

#include "qemu/gdb/gdb_chardev.h"

#define DEVICE(label, file) "{'label': '" label "', 'filename': '" file "', 'frontend-open': true}"
#define SERIAL DEVICE("serial0", "vc")
#define STUB_MONITOR DEVICE("#chr031", "gdb")
#define NAMED DEVICE("x", "disconnected:unix:/x,server=on")

static void assert_found(const char *json, const char *command, GdbChardev expected,
                         const char *expected_place)
{
    g_autoptr(json_object) devices = json_tokener_parse(json);
    assert_non_null(devices);
    g_auto(GStrv) arguments = command ? g_strsplit(command, " ", -1) : NULL;
    g_autofree char *place = NULL;
    assert_int_equal(gdb_chardev_find(devices, arguments, &place), expected);
    assert_string_equal(place ? place : "", expected_place);
}

static void finds_a_stub_by_its_label(void **state)
{
    assert_found("[" SERIAL "," NAMED "]", NULL, GDB_CHARDEV_NONE, "");
    assert_found("[" DEVICE("gdb", "disconnected:tcp:0.0.0.0:1234,server=on") "]", NULL,
                 GDB_CHARDEV_LISTENING, "tcp:0.0.0.0:1234");
    assert_found("[" DEVICE("gdb", "unix:/a,b,server=on") "]", NULL, GDB_CHARDEV_BUSY, "unix:/a,b");
    assert_found("[" DEVICE("gdb", "stdio") "]", NULL, GDB_CHARDEV_BUSY, "stdio");
}

static void doubts_a_device_that_nothing_explains(void **state)
{
    const char *devices = "[" SERIAL "," STUB_MONITOR "," NAMED "]";
    assert_found(devices, "qemu -gdb chardev:x", GDB_CHARDEV_LISTENING, "unix:/x");
    assert_found(devices, "qemu -mon chardev=x,mode=control", GDB_CHARDEV_NONE, "");
    assert_found(devices, "qemu -device {\"chardev\":\"x\"}", GDB_CHARDEV_NONE, "");
    assert_found(devices, "qemu -serial chardev:xy", GDB_CHARDEV_DOUBTFUL, "unix:/x");
    assert_found(devices, NULL, GDB_CHARDEV_DOUBTFUL, "unix:/x");
    assert_found("[" SERIAL "," STUB_MONITOR "]", NULL, GDB_CHARDEV_NONE, "");
}

static void reaches_only_the_sockets_of_a_local_process(void **state)
{
    const char *cases[][2] = {
        {"tcp:0.0.0.0:1234", "127.0.0.1:1234"},
        {"tcp::::1234", "[::1]:1234"},
        {"tcp:127.0.0.2:1", "127.0.0.2:1"},
        {"unix:/run/gdb", "/run/gdb"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *address = gdb_chardev_address(cases[i][0], getpid());
        assert_string_equal(address, cases[i][1]);
        assert_null(gdb_chardev_address(cases[i][0], 0));
    }
    g_autofree char *relative = gdb_chardev_address("unix:gdb", 1);
    assert_string_equal(relative, "/proc/1/cwd/gdb");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_a_stub_by_its_label),
        cmocka_unit_test(doubts_a_device_that_nothing_explains),
        cmocka_unit_test(reaches_only_the_sockets_of_a_local_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
