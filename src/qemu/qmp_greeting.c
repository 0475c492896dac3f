#include "qemu/qmp_greeting.h"

#define SILENCE_BEFORE_PROBE_MS 500
#define MAX_FOREIGN_BYTES 4096

// Changes nothing in a gdbstub, is a syntax error in QMP, and ends no line on a serial console.
#define GDB_PROBE "$qC#b4"
#define GDB_ASK_STATUS "$qRcmd,696e666f20737461747573#14"    // "info status"
#define GDB_PAUSED_FOR_A_REASON "7061757365642028"           // "paused ("
#define GDB_ASK_VERSION "$qRcmd,696e666f2076657273696f6e#e8" // "info version"
#define GDB_VERSION_7 "$O372e"                               // "7."
#define GDB_CONTINUE "$c#63"

static ssize_t receive(Socket *socket, int timeout_ms, GString *input)
{
    char bytes[512];
    ssize_t count = socket_receive(socket, bytes, sizeof bytes, timeout_ms, NULL);
    if (count > 0)
        g_string_append_len(input, bytes, count);
    return count;
}

static bool exchange(Socket *socket, const char *request, const char *awaited, GString *reply)
{
    g_string_truncate(reply, 0);
    if (!socket_send(socket, request, strlen(request), NULL))
        return false;
    while (!strstr(reply->str, awaited)) {
        if (reply->len > MAX_FOREIGN_BYTES ||
            receive(socket, SOCKET_GREETING_TIMEOUT_MS, reply) <= 0)
            return false;
    }
    return true;
}

// Whether a stub that announced no stop had its guest paused already: at -S, at a breakpoint or
// after a panic, or in any way if it is of a version that would have announced it.
static bool was_paused_before(Socket *socket)
{
    g_autoptr(GString) reply = g_string_new(NULL);
    if (exchange(socket, GDB_ASK_STATUS, "$OK#", reply) &&
        strstr(reply->str, GDB_PAUSED_FOR_A_REASON))
        return true;
    return exchange(socket, GDB_ASK_VERSION, "$OK#", reply) && strstr(reply->str, GDB_VERSION_7);
}

static void resume_through_gdbstub(Socket *socket, GString *input)
{
    if (strstr(input->str, "$T") || !was_paused_before(socket))
        exchange(socket, GDB_CONTINUE, "+", input);
}

bool qmp_greeting_refuse(const char *name, const char *what, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "%s is %s, not a QMP socket. Start QEMU with -qmp "
                     "unix:PATH,server=on,wait=off and give that path",
                     name, what);
}

bool qmp_greeting_await(Socket *socket, int timeout_ms, GString *input, GError **error)
{
    ssize_t count = receive(socket, MIN(timeout_ms, SILENCE_BEFORE_PROBE_MS), input);
    if (count == 0) {
        // The gdbstub of QEMU 10.0 is as silent as a busy socket until it is asked something.
        if (timeout_ms <= SOCKET_GREETING_TIMEOUT_MS)
            socket_send(socket, GDB_PROBE, strlen(GDB_PROBE), NULL);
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
        g_str_has_prefix(input->str, "$T")) {
        resume_through_gdbstub(socket, input);
        return qmp_greeting_refuse(socket->name, QMP_GREETING_GDBSTUB, error);
    }
    bool human = g_str_has_prefix(input->str, "QEMU ") || strstr(input->str, "(qemu)");
    return qmp_greeting_refuse(socket->name, human ? QMP_GREETING_HMP : "some other service",
                               error);
}
