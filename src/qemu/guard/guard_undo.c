#include "qemu/guard/guard_undo.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "qemu/rsp/gdb_phrases.h"

// QEMU drops the commands of a client that has gone, so the guard stays until they are done,
// even if QEMU is suspended for a while.
#define QEMU_PATIENCE_MS (10 * 60 * 1000)
#define GDB_PATIENCE_MS 5000 // where QMP answers, and can resume the guest too
#define GDB_QUIET_MS 30
#define HANDOVER_LOOKS 30
#define HANDOVER_GAP_US 10000
#define QUIT_PATIENCE_MS 3000
#define SCRIPT_PATIENCE_MS 2000
#define TERM_PATIENCE_MS 1000

// No JSON text holds this byte, so it makes QEMU's parser forget a half-sent command.
#define QMP_RESYNC "\xff\n"
#define QMP_REMOVE_GDBSTUB                                                                \
    "{\"execute\":\"human-monitor-command\",\"arguments\":{\"command-line\":\"gdbserver " \
    "none\"}}\n"

static void skip(Socket *socket, const char *awaited, int timeout_ms)
{
    g_string_free(socket_hear(socket, awaited, timeout_ms), true);
}

// Returns once QEMU has done all that it was sent, with all that it has said up to then.
static GString *ask_qmp(Socket *qmp, const char *command)
{
    static unsigned count;
    g_autofree char *id = g_strdup_printf("\"qprof-guard-%u\"", count++);
    g_autofree char *request = g_strdup_printf("{\"execute\":\"%s\",\"id\":%s}\n", command, id);
    socket_say(qmp, request);
    return socket_hear(qmp, id, QEMU_PATIENCE_MS);
}

static bool is_running(Socket *qmp)
{
    g_autoptr(GString) reply = ask_qmp(qmp, "query-status");
    return strstr(reply->str, "\"running\": true");
}

static void resume_by_qmp(Socket *qmp)
{
    g_string_free(ask_qmp(qmp, "cont"), true);
}

static void undo_gdb(const GuardState *state, Socket *gdb, Socket *qmp)
{
    const char *restore = state->gdb_restore[state->gdb_restore_in_use];
    skip(gdb, NULL, GDB_QUIET_MS);
    if (!state->paused && !*restore)
        return;
    if (qmp)
        g_string_free(ask_qmp(qmp, "query-status"), true);

    // Only a guest that was running answers the interrupt.
    int patience_ms = qmp ? GDB_PATIENCE_MS : QEMU_PATIENCE_MS;
    socket_say(gdb, GDB_RESYNC GDB_ASK_STATUS GDB_ASK_THREAD);
    g_autoptr(GString) replies = socket_hear(gdb, GDB_THREAD_REPLY, patience_ms);
    bool answered = strstr(replies->str, GDB_THREAD_REPLY);
    bool resume = state->paused || !answered || strstr(replies->str, GDB_STOP_REPLY) ||
                  (*restore && strstr(replies->str, GDB_AT_BREAKPOINT));
    socket_say(gdb, restore);
    socket_say(gdb, resume ? GDB_ASK_THREAD GDB_CONTINUE : GDB_ASK_THREAD);
    skip(gdb, GDB_THREAD_REPLY, answered ? GDB_PATIENCE_MS : 0);
    skip(gdb, NULL, GDB_QUIET_MS);
}

static unsigned count_free_sockets(Socket *qmp)
{
    g_autoptr(GString) reply = ask_qmp(qmp, "query-chardev");
    return g_string_replace(reply, "\"disconnected:", "", 0);
}

// A debugger may have connected behind qprof, and given up waiting. QEMU accepts its connection
// all the same once the stub is free, and pauses the guest for nobody.
static void give_back_gdbstub(Socket *gdb, Socket *qmp)
{
    unsigned free_before = count_free_sockets(qmp);
    shutdown(gdb->fd, SHUT_RDWR);
    for (int look = 0; look < HANDOVER_LOOKS; look++) {
        if (count_free_sockets(qmp) > free_before) {
            if (is_running(qmp))
                return;
            // A debugger that still waited has the stub by now.
            if (count_free_sockets(qmp) > free_before)
                resume_by_qmp(qmp);
        } else {
            g_usleep(HANDOVER_GAP_US);
        }
    }
}

static void undo_qmp(const GuardState *state, Socket *qmp, Socket *gdb)
{
    if (state->private_gdbstub)
        socket_say(qmp, QMP_REMOVE_GDBSTUB);
    if (state->paused)
        resume_by_qmp(qmp);
    if (is_running(qmp) && gdb && !socket_is_closed(gdb))
        give_back_gdbstub(gdb, qmp);
}

// Leaves in the array those that are still alive after a while.
static void signal_families(GArray *processes, int signal_number)
{
    process_freeze_families(processes);
    for (guint i = 0; i < processes->len; i++)
        process_signal(g_array_index(processes, Process, i), signal_number);
    for (guint i = 0; i < processes->len; i++)
        process_signal(g_array_index(processes, Process, i), SIGCONT);
    int patience_ms = TERM_PATIENCE_MS;
    for (guint i = processes->len; i-- > 0;) {
        if (process_await_end(g_array_index(processes, Process, i), patience_ms))
            g_array_remove_index(processes, i);
        else
            patience_ms = 0;
    }
}

static void end_with_descendants(Process process)
{
    if (!process_is_alive(process))
        return;
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof(Process));
    g_array_append_val(processes, process);
    signal_families(processes, SIGTERM);
    signal_families(processes, SIGKILL);
}

static void end_command(const GuardState *state, Socket *qmp)
{
    // Told to quit, QEMU restores the terminal and prints nothing, and its script sees success.
    if (qmp) {
        process_signal(state->qemu, SIGCONT);
        socket_say(qmp, "{\"execute\":\"quit\"}\n");
        skip(qmp, NULL, QUIT_PATIENCE_MS);
        process_await_end(state->qemu, TERM_PATIENCE_MS);
    }
    end_with_descendants(state->qemu);
    if (qmp)
        process_await_end(state->command, SCRIPT_PATIENCE_MS);
    end_with_descendants(state->command);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)remove(path);
    return 0;
}

void guard_undo(const GuardState *state, Socket *qmp, Socket *gdb)
{
    if (qmp)
        socket_say(qmp, QMP_RESYNC);
    if (state->ends_command) {
        end_command(state, qmp);
    } else {
        if (gdb)
            undo_gdb(state, gdb, qmp);
        if (qmp)
            undo_qmp(state, qmp, gdb);
    }
    if (state->folder[0])
        nftw(state->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
