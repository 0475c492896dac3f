// Gets a guest a gdbstub connection: to its owner's stub if that is free, else to a private one.
#pragma once

#include "qemu/gdb/gdb.h"
#include "qemu/guest.h"

// Sets guest->gdb, and *is_private if it started the stub. Fails with ERROR_UNAVAILABLE if QEMU's
// stub is busy or out of reach, or none can be started.
bool gdb_stub_attach(Guest *guest, bool *is_private, GError **error);

// Leaves QEMU's gdbstub as it was found. A guest without QMP keeps its connection, as it has no
// other.
void gdb_stub_detach(Guest *guest, bool is_private);
