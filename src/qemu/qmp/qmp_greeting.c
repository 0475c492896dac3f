#include "qemu/qmp/qmp_greeting.h"

#include "host/process.h"
#include "qemu/rsp/gdb_phrases.h"

#define SILENCE_BEFORE_PROBE_MS 500
#define LIBVIRT_PROXY "virt-qemu-qmp-proxy"

static ssize_t receive(Socket *socket, int timeout_ms, GString *input)
{
    char bytes[512];
    ssize_t count = socket_receive(socket, bytes, sizeof bytes, timeout_ms, NULL);
    if (count > 0)
        g_string_append_len(input, bytes, count);
    return count;
}

static bool monitor_shows(Socket *socket, const char *request, const char *sign)
{
    socket_say(socket, request);
    g_autoptr(GString) reply = socket_hear(socket, GDB_MONITOR_DONE, SOCKET_GREETING_TIMEOUT_MS);
    return strstr(reply->str, sign);
}

// Whether a stub that announced no stop had its guest paused already: at -S, at a breakpoint or
// after a panic, or in any way if it is of a version that would have announced it.
static bool was_paused_before(Socket *socket)
{
    return monitor_shows(socket, GDB_ASK_STATUS, GDB_PAUSED_FOR_A_REASON) ||
           monitor_shows(socket, GDB_ASK_VERSION, GDB_VERSION_7);
}

static void resume_through_gdbstub(Socket *socket, const GString *input)
{
    if (!strstr(input->str, GDB_STOP_REPLY) && was_paused_before(socket))
        return;
    socket_say(socket, GDB_CONTINUE);
    g_string_free(socket_hear(socket, "+", SOCKET_GREETING_TIMEOUT_MS), true);
}

bool qmp_greeting_refuse(const char *name, const char *what, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "%s is %s, not a QMP socket. Start QEMU with -qmp "
                     "unix:PATH,server=on,wait=off and give that path",
                     name, what);
}

// It takes no pipelined commands, and its events come too late to tell who paused the guest.
static bool refuse_libvirt_proxy(const Socket *socket, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "%s is " LIBVIRT_PROXY ", which qprof cannot use and does not need. On the "
                     "domain's host, give -p the id of its QEMU",
                     socket->name);
}

// The proxy can take longer to greet than qprof waits.
static bool peer_is_libvirt_proxy(const Socket *socket)
{
    g_auto(GStrv) arguments = process_arguments(socket_peer_pid(socket));
    return arguments && arguments[0] && arguments[1] &&
           g_str_has_suffix(arguments[1], LIBVIRT_PROXY);
}

// Through a tunnel only its greeting gives the proxy away. It makes up a package's name from the
// version, whose parts it gives in another order than QEMU does.
bool qmp_greeting_check(const Socket *socket, json_object *greeting, const char *version,
                        GError **error)
{
    g_autofree char *package = g_strdup_printf("\"package\":\"qemu-%s\"", version);
    const char *text = json_object_to_json_string_ext(greeting, JSON_C_TO_STRING_PLAIN);
    return !strstr(text, "{\"qemu\":{\"major\"") || !strstr(text, package) ||
           refuse_libvirt_proxy(socket, error);
}

bool qmp_greeting_await(Socket *socket, int timeout_ms, GString *input, GError **error)
{
    if (peer_is_libvirt_proxy(socket))
        return refuse_libvirt_proxy(socket, error);
    ssize_t count = receive(socket, MIN(timeout_ms, SILENCE_BEFORE_PROBE_MS), input);
    if (count == 0) {
        // The gdbstub of QEMU 10.0 is as silent as a busy socket until it is asked something.
        if (timeout_ms <= SOCKET_GREETING_TIMEOUT_MS)
            socket_say(socket, GDB_ASK_THREAD);
        count = receive(socket, MAX(timeout_ms - SILENCE_BEFORE_PROBE_MS, 0), input);
    }
    if (count < 0)
        return error_set(error, ERROR_FAILED,
                         "%s closed the connection without a QMP greeting. Check that QEMU is "
                         "running, and that this is its -qmp socket",
                         socket->name);
    if (count == 0)
        return error_set(error, ERROR_FAILED,
                         "%s sent no QMP greeting: it is busy with another client, or not a QMP "
                         "socket. Close that client, or give QEMU a second -qmp socket for qprof",
                         socket->name);

    if (input->str[0] == '{')
        return true;
    if (g_str_equal(input->str, "+") || g_str_has_prefix(input->str, "+$") ||
        g_str_has_prefix(input->str, GDB_STOP_REPLY)) {
        resume_through_gdbstub(socket, input);
        return qmp_greeting_refuse(socket->name, QMP_GREETING_GDBSTUB, error);
    }
    bool human = g_str_has_prefix(input->str, "QEMU ") || strstr(input->str, "(qemu)");
    return qmp_greeting_refuse(socket->name, human ? QMP_GREETING_HMP : "some other service",
                               error);
}
