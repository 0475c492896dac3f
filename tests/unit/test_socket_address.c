#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/socket_address.h"

static void every_spelling_has_one_meaning(void **state)
{
    static const char *const cases[][2] = {
        {"qmp-sock", "unix:qmp-sock"},
        {"/run/a:1", "unix:/run/a:1"},
        {"a,b", "unix:a,,b"},
        {"unix:qmp-sock,server,nowait", "unix:qmp-sock"},
        {"unix:a,,b,server=on,wait=off", "unix:a,,b"},
        {"unix:path=/a,server=on", "unix:/a"},
        {"unix:name,abstract=on", "unix:name,abstract=on,tight=on"},
        {"socket,id=m,path=/a,server=on", "unix:/a"},
        {"socket,id=m,host=127.0.0.1,port=44", "tcp:127.0.0.1:44"},
        {":1234", "tcp:localhost:1234"},
        {"1234", "tcp:localhost:1234"},
        {"box:1234", "tcp:box:1234"},
        {"[::1]:1234", "tcp:[::1]:1234"},
        {"tcp::1234", "tcp:localhost:1234"},
        {"tcp:box:4444,server=on,wait=off", "tcp:box:4444"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(SocketAddress) address = {0};
        assert_true(socket_address_parse(cases[i][0], &address, NULL));
        g_autofree char *text = socket_address_text(&address);
        assert_string_equal(text, cases[i][1]);
    }
}

static void nonsense_is_wrong_usage(void **state)
{
    static const char *const cases[] = {"",     "unix:",  "unix:,server", "tcp:",    "tcp:box",
                                        "box:", ":70000", ":0",           "box:-12", "socket,id=a"};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(SocketAddress) address = {0};
        g_autoptr(GError) error = NULL;
        assert_false(socket_address_parse(cases[i], &address, &error));
        assert_true(error_is(error, ERROR_USAGE));
    }
}

static void sameness_ignores_the_spelling(void **state)
{
    assert_true(socket_address_same("tcp:0.0.0.0:1234,server=on", "127.0.0.1:1234"));
    assert_false(socket_address_same("tcp::1234", "box:1234"));
    assert_false(socket_address_same("tcp::1234", ":1235"));
    assert_true(socket_address_same("unix:/dev/null,server=on", "/dev/../dev/null"));
    assert_false(socket_address_same("/dev/null", "/dev/zero"));
    assert_false(socket_address_same("/dev/null", ":1234"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_has_one_meaning),
        cmocka_unit_test(nonsense_is_wrong_usage),
        cmocka_unit_test(sameness_ignores_the_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
