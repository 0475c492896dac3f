// Tells from QEMU's character devices whether it has a gdbstub. QEMU has room for one, and starting
// another destroys the first, so a doubt counts as a stub that cannot be used.
#pragma once

#include "qemu/qmp/qmp.h"

typedef enum {
    GDB_CHARDEV_NONE,
    GDB_CHARDEV_LISTENING, // and has no client
    GDB_CHARDEV_BUSY,      // has a client, or is no socket
    GDB_CHARDEV_DOUBTFUL,  // a device is in use by something unknown, which may be a stub
} GdbChardev;

// `devices` is the result of query-chardev, and `arguments` QEMU's command line, or NULL. Unless
// there is none, *place is set to where the device is, as in "unix:PATH" or "tcp:HOST:PORT". The
// caller frees it.
GdbChardev gdb_chardev_find(json_object *devices, char **arguments, char **place);

// The address at which this machine reaches such a place of the QEMU process `pid`; NULL if that
// cannot be told. The caller frees it.
char *gdb_chardev_address(const char *place, pid_t pid);
