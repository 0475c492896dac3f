#include "qemu/guard_undo.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>

// QEMU drops the commands of a client that has gone, so the guard stays until they are done,
// even if QEMU is suspended for a while.
#define QMP_PATIENCE_MS (10 * 60 * 1000)
#define GDB_PATIENCE_MS 5000
#define GDB_QUIET_MS 30
#define QUIT_PATIENCE_MS 3000
#define SCRIPT_PATIENCE_MS 2000
#define TERM_PATIENCE_MS 1000
#define MAX_REPLY_BYTES (16u << 20)

// No JSON text holds this byte, so it makes QEMU's parser forget a half-sent command.
#define QMP_RESYNC "\xff\n"
#define QMP_REMOVE_GDBSTUB                                                                \
    "{\"execute\":\"human-monitor-command\",\"arguments\":{\"command-line\":\"gdbserver " \
    "none\"}}\n"
#define QMP_LAST_ID "\"qprof-guard\""

// Acknowledges the last reply, spoils a half-sent packet, and stops a guest that is running.
#define GDB_RESYNC "+#00"
#define GDB_ASK_THREAD "$qC#b4"
#define GDB_THREAD_REPLY "$QC"
// The monitor's `info status`, and the "(debug)" that it shows for a guest at a breakpoint.
#define GDB_ASK_STATUS "$qRcmd,696e666f20737461747573#14"
#define GDB_AT_BREAKPOINT "28646562756729"

static void say(Socket *socket, const char *text)
{
    socket_send(socket, text, strlen(text), NULL);
}

// What came before `awaited` did, or before a silence of that length.
static GString *hear(Socket *socket, const char *awaited, int timeout_ms)
{
    GString *heard = g_string_new(NULL);
    char bytes[4096];
    ssize_t count;
    while (heard->len < MAX_REPLY_BYTES &&
           (count = socket_receive(socket, bytes, sizeof bytes, timeout_ms, NULL)) > 0) {
        size_t searched = heard->len - MIN(heard->len, awaited ? strlen(awaited) : 0);
        g_string_append_len(heard, bytes, count);
        if (awaited &&
            memmem(heard->str + searched, heard->len - searched, awaited, strlen(awaited)))
            break;
    }
    return heard;
}

static void skip(Socket *socket, const char *awaited, int timeout_ms)
{
    g_string_free(hear(socket, awaited, timeout_ms), true);
}

static void undo_gdb(const GuardState *state, Socket *gdb)
{
    const char *restore = state->gdb_restore[state->gdb_restore_in_use];
    skip(gdb, NULL, GDB_QUIET_MS);
    if (!state->paused && !*restore)
        return;

    // Only a guest that was running answers the interrupt.
    say(gdb, "\x03" GDB_RESYNC GDB_ASK_STATUS GDB_ASK_THREAD);
    g_autoptr(GString) replies = hear(gdb, GDB_THREAD_REPLY, GDB_PATIENCE_MS);
    bool resume = state->paused || strstr(replies->str, "$T") ||
                  (*restore && strstr(replies->str, GDB_AT_BREAKPOINT));
    say(gdb, restore);
    say(gdb, resume ? GDB_ASK_THREAD "$c#63" : GDB_ASK_THREAD);
    skip(gdb, GDB_THREAD_REPLY, GDB_PATIENCE_MS);
    skip(gdb, NULL, GDB_QUIET_MS);
}

static void undo_qmp(const GuardState *state, Socket *qmp)
{
    say(qmp, QMP_RESYNC);
    if (state->private_gdbstub)
        say(qmp, QMP_REMOVE_GDBSTUB);
    if (state->paused)
        say(qmp, "{\"execute\":\"cont\"}\n");
    say(qmp, "{\"execute\":\"query-status\",\"id\":" QMP_LAST_ID "}\n");
    skip(qmp, QMP_LAST_ID, QMP_PATIENCE_MS);
}

static void end_processes(const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        process_signal(g_array_index(processes, Process, i), SIGTERM);
        process_signal(g_array_index(processes, Process, i), SIGCONT);
    }
    int patience_ms = TERM_PATIENCE_MS;
    for (guint i = 0; i < processes->len; i++) {
        Process process = g_array_index(processes, Process, i);
        if (!process_await_end(process, patience_ms)) {
            process_signal(process, SIGKILL);
            process_await_end(process, TERM_PATIENCE_MS);
            patience_ms = 0;
        }
    }
}

static void end_with_descendants(Process process)
{
    if (!process_is_alive(process))
        return;
    g_autoptr(GArray) processes = process_descendants(process.pid);
    g_array_prepend_val(processes, process);
    end_processes(processes);
}

static void end_command(const GuardState *state, Socket *qmp)
{
    // Told to quit, QEMU restores the terminal and prints nothing, and its script sees success.
    if (qmp) {
        process_signal(state->qemu, SIGCONT);
        say(qmp, QMP_RESYNC "{\"execute\":\"quit\"}\n");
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
    if (state->ends_command) {
        end_command(state, qmp);
    } else {
        if (gdb)
            undo_gdb(state, gdb);
        if (qmp)
            undo_qmp(state, qmp);
    }
    if (state->folder[0])
        nftw(state->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
