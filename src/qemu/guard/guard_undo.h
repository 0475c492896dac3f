// What the guard does once qprof has gone. Only the guard's process calls this.
#pragma once

#include <stdatomic.h>

#include "qemu/guard/guard.h"

#define GUARD_MAX_FOLDER 80 // leaves room for a socket's name within a socket address

// The page that qprof writes and the guard reads. qprof can die between any two stores.
typedef struct {
    atomic_bool paused;
    atomic_bool woken; // the guard woke qprof, which is to suspend itself again
    atomic_bool private_gdbstub;
    atomic_bool ends_command;
    atomic_uint gdb_restore_in_use; // the other one can be rewritten meanwhile
    char gdb_restore[2][GUARD_MAX_GDB_RESTORE + 1];
    pid_t guard;
    Process command;
    Process qemu;
    char folder[GUARD_MAX_FOLDER];
} GuardState;

// Either socket may be NULL.
void guard_undo(const GuardState *state, Socket *qmp, Socket *gdb);
