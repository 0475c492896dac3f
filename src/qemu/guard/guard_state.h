// The page that qprof shares with the guard. qprof can die between any two stores, so it notes
// each thing here before it does it, and clears the note only after it has undone it.
//
// qprof writes every field but `guard` and `woken`. The second deals with Ctrl-Z during a pause:
//
//   false --the guard finds qprof suspended in a pause, and sends it SIGCONT--> true
//   true  --qprof has ended the pause, and suspends itself again-------------> false
//   true  --someone else continues qprof, which then stays awake-------------> false
//   true  --the guard finds QEMU suspended too, and suspends qprof again-----> false
#pragma once

#include <stdatomic.h>

#include "host/process.h"

#define GUARD_MAX_GDB_RESTORE 1024
#define GUARD_MAX_FOLDER 80 // leaves room for a socket's name within a socket address

typedef struct {
    atomic_bool paused; // qprof may have paused the guest, so the guard is to resume it
    atomic_bool woken;  // the guard woke qprof, which is to suspend itself again
    atomic_bool private_gdbstub;
    atomic_bool ends_command;
    atomic_uint gdb_restore_in_use; // the other one can be rewritten meanwhile
    char gdb_restore[2][GUARD_MAX_GDB_RESTORE + 1];
    pid_t guard;
    Process command;
    Process qemu;
    char folder[GUARD_MAX_FOLDER];
} GuardState;
