// The guard against a real QEMU, with qprof gone at moments that no signal can be timed to hit.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "qemu/gdb/gdb_packet.h"
#include "qemu/guard/guard.h"
#include "qemu/guard/run_state.h"
#include "qemu/guest.h"
#include "qemu/qmp/qmp.h"

#define LISTEN ",server=on,wait=off"

// A guest of qprof's own stands in for the owner's, and a second guard is the one under test.
typedef struct {
    Guest *owner;
    Guard *guard;
    char *qmp_address;
    char *gdb_address;
} Scene;

static char *unique_address(void)
{
    g_autofree char *name = g_uuid_string_random();
    return g_strdup_printf("unix:%s,abstract=on" LISTEN, name);
}

static int set_up(void **state)
{
    Scene *scene = *state = g_new0(Scene, 1);
    scene->qmp_address = unique_address();
    scene->gdb_address = unique_address();
    g_autofree char *line =
        g_strdup_printf("qemu-system-x86_64 -accel tcg -nodefaults -nic none -display none "
                        "-qmp %s -gdb %s",
                        scene->qmp_address, scene->gdb_address);
    g_auto(GStrv) command = g_strsplit(line, " ", 0);
    scene->owner = guest_open(&(GuestChoice){.command = command}, NULL);
    scene->guard = guard_start(NULL);
    return scene->owner && scene->guard && guest_release(scene->owner, NULL) ? 0 : -1;
}

static int tear_down(void **state)
{
    Scene *scene = *state;
    guard_finish(scene->guard);
    guest_close(scene->owner);
    g_free(scene->qmp_address);
    g_free(scene->gdb_address);
    g_free(scene);
    return 0;
}

static void expect_running(const Scene *scene, bool running)
{
    for (int i = 0; i < 2000; i++) {
        json_object_put(qmp_execute(scene->owner->qmp, "query-status", NULL, NULL));
        if (qmp_poll(scene->owner->qmp).running == running)
            return;
        g_usleep(5000);
    }
    fail_msg("the guest is %s", running ? "paused" : "running");
}

static void say(Socket *socket, const char *text)
{
    assert_true(socket_send(socket, text, strlen(text), NULL));
}

// Sends a packet to a paused guest's stub, and waits for that reply.
static void ask(Socket *gdb, const char *payload, const char *reply)
{
    g_autoptr(GString) wire = g_string_new(NULL);
    gdb_packet_append(wire, payload);
    say(gdb, wire->str);
    for (g_string_truncate(wire, 0); !strstr(wire->str, reply);) {
        char byte;
        assert_int_equal(socket_receive(gdb, &byte, 1, 10000, NULL), 1);
        g_string_append_c(wire, byte);
    }
}

static void resumes_after_half_a_qmp_command(void **state)
{
    Scene *scene = *state;
    g_autoptr(Socket) qmp = socket_connect(scene->qmp_address, NULL, NULL, NULL);
    guard_hold_qmp(scene->guard, qmp);
    guard_mark_paused(scene->guard);
    say(qmp, "{\"execute\":\"qmp_capabilities\"}{\"execute\":\"stop\"}{\"execute\":\"hum");
    expect_running(scene, false);
    guard_finish(g_steal_pointer(&scene->guard));
    expect_running(scene, true);
}

// A QMP pause that finds the guest stopped by qprof's own gdb client must leave the mark alone.
static void resumes_after_a_second_pause_was_disowned(void **state)
{
    Scene *scene = *state;
    g_autoptr(Qmp) qmp = qmp_open(scene->qmp_address, SOCKET_REPLY_TIMEOUT_MS, NULL);
    guard_hold_qmp(scene->guard, qmp_socket(qmp));
    g_autofree RunState *run = run_state_new(scene->guard, qmp);
    run_state_claim(run, PAUSE_BY_GDB);
    g_autoptr(Socket) gdb = socket_connect(scene->gdb_address, NULL, NULL, NULL);
    expect_running(scene, false);
    run_state_claim(run, PAUSE_BY_QMP);
    run_state_disown(run, PAUSE_BY_QMP);
    guard_finish(g_steal_pointer(&scene->guard));
    expect_running(scene, true);
}

static Socket *enter_physical_mode(const Scene *scene)
{
    g_autoptr(GString) restore = g_string_new(NULL);
    gdb_packet_append(restore, "Qqemu.PhyMemMode:0");
    guard_mark_paused(scene->guard);
    Socket *gdb = guard_connect_gdb(scene->guard, scene->gdb_address, NULL);
    guard_set_gdb_restore(scene->guard, restore->str);
    ask(gdb, "Qqemu.PhyMemMode:1", "$OK#9a");
    return gdb;
}

static void expect_restored(Scene *scene, Socket *gdb, bool running)
{
    socket_close(gdb);
    guard_finish(g_steal_pointer(&scene->guard));
    expect_running(scene, running);
    g_autoptr(Socket) next = socket_connect(scene->gdb_address, NULL, NULL, NULL);
    ask(next, "qqemu.PhyMemMode", "$0#30");
}

static void restores_the_stub_after_half_a_packet(void **state)
{
    Socket *gdb = enter_physical_mode(*state);
    say(gdb, "$m1000,");
    expect_restored(*state, gdb, true);
}

static Socket *leave_running_in_physical_mode(const Scene *scene)
{
    Socket *gdb = enter_physical_mode(scene);
    ask(gdb, "c", "+");
    guard_mark_resumed(scene->guard);
    expect_running(scene, true);
    return gdb;
}

static void restores_the_stub_of_a_running_guest(void **state)
{
    expect_restored(*state, leave_running_in_physical_mode(*state), true);
}

static void restores_the_stub_and_keeps_the_owners_pause(void **state)
{
    Scene *scene = *state;
    Socket *gdb = leave_running_in_physical_mode(scene);
    json_object_put(qmp_execute(scene->owner->qmp, "stop", NULL, NULL));
    expect_restored(scene, gdb, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(resumes_after_half_a_qmp_command, set_up, tear_down),
        cmocka_unit_test_setup_teardown(resumes_after_a_second_pause_was_disowned, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(restores_the_stub_after_half_a_packet, set_up, tear_down),
        cmocka_unit_test_setup_teardown(restores_the_stub_of_a_running_guest, set_up, tear_down),
        cmocka_unit_test_setup_teardown(restores_the_stub_and_keeps_the_owners_pause, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
