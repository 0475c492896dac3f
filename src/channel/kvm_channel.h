// What qprof shares with the plugin under KVM, where the plugin is a signal handler in each vCPU's
// thread.
//
//   qprof                                          QEMU
//   REQUEST_KVM, and this channel's descriptor --> the plugin's thread takes the list of vCPUs and
//                          <-- a Receipt           the RAM map, and installs its handler
//   asks in a slot, and sends KVM_SIGNAL       --> the vCPU copies itself, and answers
//                          <-- a byte
//   changes the list, and `list_serial`        --> the plugin's thread takes it, within a moment
//   closes the socket, however it ends         --> QEMU gets its own handler back
#pragma once

#include <signal.h>

#include "channel/cpu_copy.h"

// vCPU threads block every other. QEMU sends it to make one return from KVM.
#define KVM_SIGNAL SIGUSR1

typedef struct {
    char arch[16];
    int vcpu_fds[HOLDER_SLOTS]; // QEMU's, in the order of the board's list
    _Atomic uint32_t list_serial;
    _Atomic uint32_t taken_serial; // set by the plugin; until it is equal, qprof changes nothing
    HoldBoard questions;
    CopyBoard board;
} KvmChannel;
