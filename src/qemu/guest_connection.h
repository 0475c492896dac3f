// Gets from what the user chose to a connection, and from that to QEMU's process.
#pragma once

#include "host/terminal.h"
#include "qemu/launch/launch.h"

// With no address, pid or command, the guest is the one QEMU that this user is running.
typedef struct {
    const char *qmp_address;
    const char *gdb_address;
    pid_t pid;
    char **command;          // starts QEMU; used only when nothing above is given
    bool keep_running;       // a started guest outlives the recording
    const char *plugin_path; // loaded into a started QEMU that accepts it; NULL for none
    Outputs outputs;         // of the command
    bool wants_pauses;       // the user named a sampler that pauses
} GuestChoice;

// The fields of the same names in Guest say what they mean.
typedef struct {
    Qmp *qmp;
    char *gdb_address;
    pid_t pid;
    pid_t vcpu_thread;
    Launch *launch;
    char *plugin_absent;
    char *relayed_domain;
} GuestConnection;

// Fills in a zeroed `found`: its qmp or else its gdb_address, and what else is known. The caller
// owns all that is set, even after a failure.
bool guest_connection_open(GuestConnection *found, const GuestChoice *choice, Guard *guard,
                           GError **error);

// The host thread of the first vCPU, which tells one QEMU from another; 0 if it is unknown.
pid_t guest_connection_ask_vcpu_thread(Qmp *qmp);

// Whether QEMU's name for the first vCPU's model begins so.
bool guest_connection_has_cpu_model(Qmp *qmp, const char *prefix);
