// The QMP client against a scripted peer, for orders of events that QEMU won't produce on demand.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "qemu/qmp/qmp.h"

#include "qemu/guard/run_state.h"

#define GREETING \
    "{\"QMP\": {\"version\": {\"qemu\": {\"micro\": 2, \"minor\": 0, \"major\": 10}}}}\r\n"
#define HANDSHAKE                                                \
    GREETING "{\"error\": {\"desc\": \"JSON parse error\"}}\r\n" \
             "{\"return\": {}, \"id\": \"qprof\"}\r\n"           \
             "{\"return\": {\"status\": \"running\", \"running\": true}}\r\n"
#define EVENT(name) \
    "{\"timestamp\": {\"seconds\": 1, \"microseconds\": 2}, \"event\": \"" name "\"}\r\n"
#define DONE "{\"return\": {}}\r\n"

typedef struct {
    int listener;
    int fd;
    const char *opening;
    Qmp *qmp;
} Peer;

static void say(const Peer *peer, const char *text)
{
    send(peer->fd, text, strlen(text), MSG_NOSIGNAL);
}

static void *accept_and_open(void *data)
{
    Peer *peer = data;
    peer->fd = accept(peer->listener, NULL, NULL);
    say(peer, peer->opening);
    return NULL;
}

static Peer peer_start(const char *opening, GError **error)
{
    Peer peer = {.listener = socket(AF_UNIX, SOCK_STREAM, 0), .opening = opening};
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    g_autofree char *unique = g_uuid_string_random();
    g_strlcpy(name.sun_path + 1, unique, sizeof name.sun_path - 1);
    assert_int_equal(bind(peer.listener, (struct sockaddr *)&name, sizeof name), 0);
    assert_int_equal(listen(peer.listener, 1), 0);

    GThread *thread = g_thread_new("peer", accept_and_open, &peer);
    g_autofree char *address = g_strdup_printf("unix:%s,abstract=on,tight=off", unique);
    peer.qmp = qmp_open(address, SOCKET_GREETING_TIMEOUT_MS, error);
    g_thread_join(thread);
    return peer;
}

static void peer_clear(Peer *peer)
{
    qmp_close(peer->qmp);
    close(peer->fd);
    close(peer->listener);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Peer, peer_clear)

static void results_come_in_order_around_events_and_refusals(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    assert_string_equal(qmp_version(peer.qmp), "10.0.2");
    say(&peer, EVENT("RESET") "{\"error\": {\"desc\": \"no such thing\"}}\r\n");
    say(&peer, EVENT("STOP") "{\r\n    \"return\": \"}\\r\\n\"\r\n}\r\n");
    qmp_queue(peer.qmp, "wrong", NULL);
    qmp_queue_hmp(peer.qmp, 1, "info \"x\"");

    g_autoptr(GError) error = NULL;
    assert_null(qmp_result(peer.qmp, &error));
    assert_true(error_is(error, ERROR_UNAVAILABLE));
    assert_non_null(strstr(error->message, "no such thing"));
    g_autofree char *text = qmp_result_text(peer.qmp, NULL);
    assert_string_equal(text, "}\r\n");
    QmpState now = qmp_poll(peer.qmp);
    assert_true(now.resets == 1 && now.stops == 1 && !now.running && !now.gone);

    char heard[1024] = "";
    assert_true(recv(peer.fd, heard, sizeof heard - 1, 0) > 0);
    assert_non_null(strstr(heard, "{\"command-line\":\"info \\\"x\\\"\",\"cpu-index\":1}"));
}

static bool stop_pauses(const Peer *peer, const char *replies)
{
    say(peer, replies);
    qmp_queue(peer->qmp, "stop", NULL);
    bool paused_by_us = false;
    assert_true(qmp_result_stop(peer->qmp, &paused_by_us, NULL));
    return paused_by_us;
}

static void a_stop_is_ours_only_if_it_brings_the_event(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    assert_true(stop_pauses(&peer, EVENT("STOP") DONE));
    assert_false(stop_pauses(&peer, DONE));

    qmp_queue(peer.qmp, "cont", NULL);
    qmp_queue(peer.qmp, "query-status", NULL);
    qmp_drop_results(peer.qmp);
    assert_false(stop_pauses(&peer, EVENT("RESUME") DONE EVENT("STOP") DONE DONE));
}

static void our_pause_is_not_the_owners_while_the_resume_is_in_flight(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    assert_true(stop_pauses(&peer, EVENT("STOP") DONE));
    g_autofree RunState *run = run_state_new(NULL, peer.qmp);
    assert_false(run_state_is_running(run));

    // The gdb sampler may be a whole pause ahead of QMP's events.
    run_state_expect_resume(run);
    run_state_expect_resume(run);
    for (int pause = 0; pause < 2; pause++) {
        assert_true(run_state_is_running(run));
        say(&peer, EVENT("RESUME") EVENT("STOP"));
        qmp_poll(peer.qmp);
    }
    assert_false(run_state_is_running(run));
}

static void an_event_may_come_in_pieces(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    for (const char *next = EVENT("SHUTDOWN"); *next; next++) {
        assert_false(qmp_poll(peer.qmp).shut_down);
        say(&peer, (char[]){*next, '\0'});
    }
    assert_true(qmp_poll(peer.qmp).shut_down);
}

static void a_closed_connection_is_the_guests_end(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    shutdown(peer.fd, SHUT_RDWR);
    g_autoptr(GError) error = NULL;
    assert_null(qmp_execute(peer.qmp, "stop", NULL, &error));
    assert_true(error_is(error, ERROR_GUEST_ENDED));
    assert_true(qmp_poll(peer.qmp).gone);
}

static void nonsense_in_place_of_a_reply_fails(void **state)
{
    static const char *const replies[] = {"hello\r\n", "[1]\r\n", "{}\r\n", "{\"return\": \r\n",
                                          DONE};
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++) {
        g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
        say(&peer, replies[i]);
        g_autoptr(GError) error = NULL;
        assert_null(qmp_hmp(peer.qmp, QMP_ANY_CPU, "info version", &error));
        assert_non_null(strstr(error->message, "not QMP"));
    }
}

static void an_endless_line_is_cut_off(void **state)
{
    g_auto(Peer) peer = peer_start(HANDSHAKE, NULL);
    g_autofree char *piece = g_strnfill(1 << 15, 'x');
    int pieces = 0;
    for (; pieces < 1024 && !qmp_poll(peer.qmp).gone; pieces++)
        say(&peer, piece);
    assert_in_range(pieces, 512, 514);
}

static void other_services_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"QEMU 7.2.0 monitor - type 'help' for more information\r\n(qemu) ", "HMP"},
        {"$T02thread:01;#04", "--gdb"},
        {"SSH-2.0-x\r\n", "some other service"},
        {"{\"hello\": 1}\r\n", "some other service"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_auto(Peer) peer = peer_start(cases[i][0], &error);
        assert_null(peer.qmp);
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_come_in_order_around_events_and_refusals),
        cmocka_unit_test(a_stop_is_ours_only_if_it_brings_the_event),
        cmocka_unit_test(our_pause_is_not_the_owners_while_the_resume_is_in_flight),
        cmocka_unit_test(an_event_may_come_in_pieces),
        cmocka_unit_test(a_closed_connection_is_the_guests_end),
        cmocka_unit_test(nonsense_in_place_of_a_reply_fails),
        cmocka_unit_test(an_endless_line_is_cut_off),
        cmocka_unit_test(other_services_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
