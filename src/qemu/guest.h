// The QEMU that is being profiled: choosing it, starting it, and following its run state.
// Use a Guest from one thread.
#pragma once

#include <sys/types.h>

#include "arch/arch.h"
#include "base/error.h"
#include "base/ram_map.h"
#include "base/setup.h"
#include "host/process.h"
#include "qemu/guest_connection.h"
#include "qemu/ram/ram_watch.h"

typedef struct Gdb Gdb;
typedef struct RunState RunState;

typedef struct {
    const Arch *arch;
    pid_t pid; // QEMU's own; 0 if it is remote or unknown
    QemuVersion version;
    Accelerator accelerator;
    Qmp *qmp;              // NULL if there is only a gdbstub
    char *gdb_address;     // from --gdb, or from QEMU's command line if it offers no QMP; else NULL
    Gdb *gdb;              // the gdbstub connection, once there is one; guest_close() closes it
    RunState *run;         // whether the guest is paused, and by whom
    Guard *guard;          // undoes what qprof did to the guest, should qprof die
    RamMap ram;            // guest_poll() keeps it current; without QMP, the gdb sampler
    uint32_t ram_serial;   // goes up when `ram` changes
    uint32_t resets;       // how often the guest has been reset
    bool started;          // by qprof
    char *plugin_absent;   // why a started QEMU was not given the plugin, or NULL
    char **default_images; // the ELF files among QEMU's -kernel, -initrd and -bios
    char *relayed_domain;  // its name, if `qmp` goes through libvirt; else NULL

    // The rest is for guest.c alone.
    bool pauses_forbidden;
    Process process;
    pid_t vcpu_thread; // of the first vCPU, as QEMU knows it
    bool reconnected;
    Launch *launch;
    RamWatch ram_watch;
} Guest;

// Never hangs. A guest that it starts is held before its first instruction until guest_release().
// Call it before any thread is started, since it forks the guard.
Guest *guest_open(const GuestChoice *choice, GError **error);

// Fails with ERROR_UNAVAILABLE for a guest that libvirt manages, unless the user asked for pauses:
// at each one libvirt tells its clients, and gives up the domain's disk leases for good. Both ways
// to pause a guest, pause.h and the gdbstub, refuse then.
bool guest_may_pause(const Guest *guest, GError **error);

// Sets guest->gdb, which must be NULL, and leaves the guest running or paused as it was.
bool guest_connect_gdb(Guest *guest, const char *address, GError **error);

// Lets a started guest run, unless its own command line says -S. Else does nothing.
bool guest_release(Guest *guest, GError **error);

typedef enum {
    GUEST_RUNNING,
    GUEST_PAUSED, // by its owner, or by QEMU itself
    GUEST_ENDED,  // or out of reach: guest_check_end() tells
} GuestStatus;

// Takes in what QEMU has announced. Cheap enough to call before every sample.
GuestStatus guest_poll(Guest *guest);

// guest_poll() == GUEST_PAUSED, but without QMP whether the gdbstub was last found paused.
bool guest_seems_paused(Guest *guest);

// Call it when guest_poll() says GUEST_ENDED, without a `cause`, or when sampling has failed.
// True if that is because the guest has ended. A connection may also close while QEMU runs on.
bool guest_check_end(Guest *guest, const GError *cause, GError **error);

// Ends a started guest unless it is to keep running, and leaves any other as it was found.
void guest_close(Guest *guest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Guest, guest_close)
