#include "qemu/gdb_stub.h"

#include <string.h>

#include "host/process.h"
#include "qemu/gdb/gdb_chardev.h"
#include "qemu/guard/guard.h"

static void remove_private_stub(Guest *guest)
{
    g_autofree char *output = qmp_hmp(guest->qmp, QMP_ANY_CPU, "gdbserver none", NULL);
    if (output)
        guard_set_private_gdbstub(guest->guard, false);
}

// Where the user did not name the address, another sampler may serve.
static bool connect_found(Guest *guest, const char *address, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return guest_connect_gdb(guest, address, &cause) ||
           error_set(error, ERROR_UNAVAILABLE, "%s", cause->message);
}

static bool attach_private(Guest *guest, GError **error)
{
    const char *folder = guard_private_folder(guest->guard, error);
    if (!folder)
        return false;
    g_autofree char *path = g_build_filename(folder, "gdb", NULL);
    g_autofree char *line = g_strdup_printf("gdbserver unix:%s,server=on,wait=off", path);
    guard_set_private_gdbstub(guest->guard, true);
    g_autofree char *output = qmp_hmp(guest->qmp, QMP_ANY_CPU, line, error);
    if (!output || !strstr(output, "Waiting for gdb connection")) {
        guard_set_private_gdbstub(guest->guard, false);
        return output && error_set(error, ERROR_UNAVAILABLE,
                                   "QEMU cannot start a private gdbstub, as when it runs elsewhere "
                                   "or as another user; give it -gdb, and qprof --gdb");
    }
    if (connect_found(guest, path, error))
        return true;
    remove_private_stub(guest);
    return false;
}

bool gdb_stub_attach(Guest *guest, bool *is_private, GError **error)
{
    *is_private = false;
    if (guest->gdb)
        return true;
    if (!guest_may_pause(guest, error))
        return false;
    g_autoptr(json_object) devices = qmp_execute(guest->qmp, "query-chardev", NULL, error);
    if (!devices)
        return false;
    g_auto(GStrv) arguments = guest->pid ? process_arguments(guest->pid) : NULL;
    g_autofree char *place = NULL;
    GdbChardev found = gdb_chardev_find(devices, arguments, &place);
    if (found == GDB_CHARDEV_BUSY)
        return error_set(error, ERROR_UNAVAILABLE,
                         "QEMU's gdbstub (%s) is in use; detach the debugger to free it", place);
    if (guest->gdb_address)
        return guest_connect_gdb(guest, guest->gdb_address, error);
    if (found == GDB_CHARDEV_NONE) {
        *is_private = attach_private(guest, error);
        return *is_private;
    }
    g_autofree char *address =
        found == GDB_CHARDEV_LISTENING ? gdb_chardev_address(place, guest->pid) : NULL;
    if (!address)
        return error_set(error, ERROR_UNAVAILABLE,
                         "QEMU %s a gdbstub at %s, and cannot start a second; name it with --gdb",
                         found == GDB_CHARDEV_LISTENING ? "has" : "may have", place);
    return connect_found(guest, address, error);
}

void gdb_stub_detach(Guest *guest, bool is_private)
{
    if (!guest->qmp)
        return;
    // QEMU may have stalled, which only the guard has the time for.
    bool broken = guest->gdb && gdb_is_broken(guest->gdb);
    gdb_close(g_steal_pointer(&guest->gdb));
    if (is_private && !broken)
        remove_private_stub(guest);
}
