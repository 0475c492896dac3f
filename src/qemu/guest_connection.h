// Gets from what the user chose to a connection, and from that to QEMU's process. For guest.c.
#pragma once

#include "qemu/guest.h"

// Sets guest->qmp, or else guest->gdb_address; and guest->pid if that is known.
bool guest_connect(Guest *guest, const GuestChoice *choice, GError **error);

// If the QMP connection has closed, gives the guard a new one. True if that led to the same QEMU.
bool guest_reconnect(Guest *guest);
