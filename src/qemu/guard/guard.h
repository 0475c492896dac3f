// A process that outlives qprof and undoes what qprof did to the guest, whatever ends qprof.
// It has a session of its own, shares a page of state with qprof, and holds duplicates of the
// connections to QEMU.
//
//   qprof ---- writes what there is to undo ----> GuardState <---- reads ---- the guard
//     |                                                                        |   |
//     +------- a socket pair: carries the duplicates, and closes with qprof ---+   |
//     |                                                                            |
//     +------- QMP and the gdbstub ------------> QEMU <------ the same connections +
//
// While qprof lives, the guard sends QEMU nothing. Once the socket pair closes, it ends a guest
// that qprof started; of any other it removes the breakpoints and the private gdbstub, and ends
// qprof's pause. Then it removes the private folder. A normal exit takes the same path as a crash.
#pragma once

#include "host/socket.h"
#include "qemu/guard/guard_state.h"

typedef struct Guard Guard;

// Forks, so call it before any thread is started. It installs a handler for SIGCONT.
Guard *guard_start(GError **error);

// Has the guard do whatever is still registered, as if qprof had died, and waits for that.
void guard_finish(Guard *guard);

// Says that QEMU does not answer. guard_finish() then leaves the guard to wait for it alone.
void guard_note_stall(Guard *guard);

// The three marks are for run_state.c, through which all others go.
//
// Call this before sending anything that pauses the guest, connecting to a gdbstub included, and
// only if the guest is believed to be running. It makes no system call.
void guard_mark_paused(Guard *guard);

// Call this once QEMU has taken the request to resume, or the pause has turned out to be
// the owner's. It makes no system call, with one exception: if qprof is suspended between the two
// marks, the guard wakes it so that it ends the pause, and this call suspends it again.
void guard_mark_resumed(Guard *guard);

// guard_mark_resumed() for a guest that was paused already. While breakpoints are set, one of them
// may be the cause, so a qprof that the guard woke stays awake until the next guard_mark_resumed().
void guard_mark_found_paused(Guard *guard);

// Gives the guard a duplicate of the QMP connection.
void guard_hold_qmp(Guard *guard, const Socket *socket);

// socket_connect(), but the guard has its duplicate before connecting can pause the guest.
Socket *guard_connect_gdb(Guard *guard, const char *address, GError **error);

// Closes that duplicate, without which the gdbstub stays busy, and forgets the packets below.
void guard_drop_gdb(Guard *guard);

// Says that qprof is leaving. The duplicate then stays open, and the guard frees the gdbstub.
void guard_keep_gdb(Guard *guard);

// Whole packets, framed and with checksums, that put the gdbstub back as it was found. The guard
// pauses the guest for them if it must. "" for none; at most GUARD_MAX_GDB_RESTORE bytes. It makes
// no system call.
void guard_set_gdb_restore(Guard *guard, const char *packets);
bool guard_has_gdb_restore(const Guard *guard);

// Whether a gdbstub of qprof's own is to be removed. Set it before starting one.
void guard_set_private_gdbstub(Guard *guard, bool present);

// A folder for sockets that only this user can enter, made on the first call. The guard removes
// it with all that it holds.
const char *guard_private_folder(Guard *guard, GError **error);

// Names QEMU's process, once it is known.
void guard_set_qemu(Guard *guard, Process qemu);

// Has the guard end this command, all that it started, and QEMU. A pid of 0 takes that back.
// A child of qprof may call it between fork and exec.
void guard_set_command(Guard *guard, Process command);
