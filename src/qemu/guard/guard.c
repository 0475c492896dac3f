#include "qemu/guard/guard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/detached.h"
#include "host/local_link.h"
#include "qemu/guard/guard_undo.h"

#define SUSPENSION_CHECK_MS 50
#define FINISH_TIMEOUT_MS 12000
#define PEEK_BYTES 16384
#define FOLDER_TEMPLATE "qprof-XXXXXX"

// A message to the guard is one of these bytes, with the descriptor that is to fill the slot.
typedef enum {
    SLOT_QMP,
    SLOT_GDB,
    SLOT_COUNT,
} Slot;

struct Guard {
    GuardState *state;
    Socket channel;
    bool stalled;
    bool keeps_gdb;
};

static GuardState *volatile state_for_signals;

// Someone else's SIGCONT ends the suspension, even if the guard has woken qprof already.
static void note_continuation(int signal_number, siginfo_t *info, void *context)
{
    GuardState *state = state_for_signals;
    if (state && info->si_pid != state->guard)
        state->woken = false;
}

// A descriptor of -1 empties the slot.
static void send_descriptor(Guard *guard, Slot slot, int fd)
{
    local_link_send(guard->channel.fd, (char)slot, &fd, fd >= 0, true);
}

// False once qprof has gone.
static bool receive_descriptor(int channel, Socket *slots)
{
    char byte;
    int fd = -1;
    if (!local_link_receive(channel, &byte, &fd, 1) || (uint8_t)byte >= SLOT_COUNT)
        return false;
    Socket *slot = &slots[(uint8_t)byte];
    if (slot->fd >= 0)
        close(slot->fd);
    slot->fd = fd;
    return true;
}

static bool has_breakpoints(const GuardState *state)
{
    return strstr(state->gdb_restore[state->gdb_restore_in_use], "$z");
}

// Whether what qprof has yet to read holds `stop`, and no `resume` after it.
static bool has_unread_stop(int fd, const char *stop, const char *resume)
{
    char unread[PEEK_BYTES];
    ssize_t count = recv(fd, unread, sizeof unread - 1, MSG_PEEK | MSG_DONTWAIT);
    unread[MAX(count, 0)] = '\0';
    const char *last = g_strrstr(unread, stop);
    return last && !(resume && strstr(last, resume));
}

// Newer gdbstubs announce a breakpoint only if they resumed the guest, so QMP is the better
// witness.
static bool guest_awaits_qprof(const GuardState *state, const Socket *slots)
{
    if (state->paused)
        return true;
    if (!has_breakpoints(state))
        return false;
    if (slots[SLOT_QMP].fd >= 0)
        return has_unread_stop(slots[SLOT_QMP].fd, "\"STOP\"", "\"RESUME\"");
    return has_unread_stop(slots[SLOT_GDB].fd, "$T05", NULL);
}

// Resuming the guest from here would put qprof's conversation with QEMU out of step.
static void wake_if_suspended_in_pause(GuardState *state, Process qprof, const Socket *slots)
{
    // Ctrl-Z may reach a started QEMU a moment after qprof, which would then wait for it in vain.
    if (state->woken && process_is_suspended(state->qemu) && atomic_exchange(&state->woken, false))
        process_signal(qprof, SIGSTOP);
    // It is asked again once qprof is known to stand still.
    if (guest_awaits_qprof(state, slots) && !process_is_suspended(state->qemu) &&
        process_is_suspended(qprof) && guest_awaits_qprof(state, slots)) {
        state->woken = true;
        process_signal(qprof, SIGCONT);
    }
}

typedef struct {
    GuardState *state;
    Process qprof;
} Watch;

static void stand_guard(int channel, void *watch)
{
    GuardState *state = ((Watch *)watch)->state;
    Process qprof = ((Watch *)watch)->qprof;
    Socket slots[SLOT_COUNT] = {[SLOT_QMP] = {-1, "QMP"}, [SLOT_GDB] = {-1, "the gdbstub"}};
    state->guard = getpid();
    struct pollfd watched = {.fd = channel, .events = POLLIN};
    while (poll(&watched, 1, SUSPENSION_CHECK_MS) <= 0 || receive_descriptor(channel, slots))
        wake_if_suspended_in_pause(state, qprof, slots);

    guard_undo(state, slots[SLOT_QMP].fd >= 0 ? &slots[SLOT_QMP] : NULL,
               slots[SLOT_GDB].fd >= 0 ? &slots[SLOT_GDB] : NULL);
    // QEMU's sockets must be free by the time that qprof sees the channel close.
    closefrom(channel + 1);
}

static bool fork_guard(GuardState *state, int channel)
{
    Watch watch = {state, process_identify(getpid())};
    // Without "qprof" in its name, killing qprof by name spares the guard.
    return detached_start("guest-guard", channel, stand_guard, &watch);
}

Guard *guard_start(GError **error)
{
    int ends[2] = {-1, -1};
    GuardState *state =
        mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (state != MAP_FAILED && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
        fork_guard(state, ends[1])) {
        close(ends[1]);
        state_for_signals = state;
        struct sigaction action = {.sa_sigaction = note_continuation,
                                   .sa_flags = SA_SIGINFO | SA_RESTART};
        sigaction(SIGCONT, &action, NULL);
        Guard *guard = g_new(Guard, 1);
        *guard = (Guard){.state = state, .channel = {ends[0], "the guard"}};
        return guard;
    }

    error_set(error, ERROR_FAILED, "cannot start the process that guards the guest: %s",
              g_strerror(errno));
    if (state != MAP_FAILED)
        munmap(state, sizeof *state);
    if (ends[0] >= 0) {
        close(ends[0]);
        close(ends[1]);
    }
    return NULL;
}

void guard_finish(Guard *guard)
{
    if (!guard)
        return;
    shutdown(guard->channel.fd, SHUT_WR);
    char nothing;
    bool may_be_long = guard->stalled && !guard->state->ends_command;
    socket_receive(&guard->channel, &nothing, 1, may_be_long ? 0 : FINISH_TIMEOUT_MS, NULL);
    close(guard->channel.fd);
    state_for_signals = NULL;
    munmap(guard->state, sizeof *guard->state);
    g_free(guard);
}

void guard_note_stall(Guard *guard)
{
    guard->stalled = true;
}

void guard_mark_paused(Guard *guard)
{
    guard->state->paused = true;
}

void guard_mark_resumed(Guard *guard)
{
    guard->state->paused = false;
    if (atomic_exchange(&guard->state->woken, false))
        kill(getpid(), SIGSTOP);
}

void guard_mark_found_paused(Guard *guard)
{
    if (has_breakpoints(guard->state))
        guard->state->paused = false;
    else
        guard_mark_resumed(guard);
}

void guard_hold_qmp(Guard *guard, const Socket *socket)
{
    send_descriptor(guard, SLOT_QMP, socket->fd);
}

static void hold_gdb(int fd, void *guard)
{
    send_descriptor(guard, SLOT_GDB, fd);
}

Socket *guard_connect_gdb(Guard *guard, const char *address, GError **error)
{
    Socket *socket = socket_connect(address, hold_gdb, guard, error);
    if (!socket)
        guard_drop_gdb(guard);
    return socket;
}

void guard_drop_gdb(Guard *guard)
{
    guard_set_gdb_restore(guard, "");
    if (!guard->keeps_gdb)
        send_descriptor(guard, SLOT_GDB, -1);
}

void guard_keep_gdb(Guard *guard)
{
    guard->keeps_gdb = true;
}

void guard_set_gdb_restore(Guard *guard, const char *packets)
{
    g_assert(strlen(packets) <= GUARD_MAX_GDB_RESTORE);
    GuardState *state = guard->state;
    unsigned spare = !state->gdb_restore_in_use;
    g_strlcpy(state->gdb_restore[spare], packets, sizeof state->gdb_restore[spare]);
    state->gdb_restore_in_use = spare;
}

bool guard_has_gdb_restore(const Guard *guard)
{
    return guard->state->gdb_restore[guard->state->gdb_restore_in_use][0];
}

void guard_set_private_gdbstub(Guard *guard, bool present)
{
    guard->state->private_gdbstub = present;
}

void guard_set_qemu(Guard *guard, Process qemu)
{
    guard->state->qemu = qemu;
}

void guard_set_command(Guard *guard, Process command)
{
    guard->state->command = command;
    guard->state->ends_command = command.pid != 0;
}

// The folder's path goes into PATH, QEMU's options, monitor commands and socket addresses.
static const char *choose_temporary_folder(void)
{
    const char *folder = g_get_tmp_dir();
    size_t length = strlen(folder);
    bool plain = strspn(folder, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "/._-") == length;
    bool fits = length + sizeof "/" FOLDER_TEMPLATE <= GUARD_MAX_FOLDER;
    return plain && fits && g_path_is_absolute(folder) ? folder : "/tmp";
}

const char *guard_private_folder(Guard *guard, GError **error)
{
    char *folder = guard->state->folder;
    if (folder[0])
        return folder;
    const char *parent = choose_temporary_folder();
    g_autofree char *pattern = g_build_filename(parent, FOLDER_TEMPLATE, NULL);
    // The first byte comes last, so that the guard never removes a part of the path.
    g_strlcpy(folder + 1, pattern + 1, GUARD_MAX_FOLDER - 1);
    atomic_thread_fence(memory_order_release);
    folder[0] = pattern[0];
    // Named in place, the folder is known to the guard before it exists.
    if (mkdtemp(folder))
        return folder;
    folder[0] = '\0';
    error_set(error, ERROR_FAILED,
              "cannot make a folder in %s: %s. Set TMPDIR to a folder that you can write to",
              parent, g_strerror(errno));
    return NULL;
}
