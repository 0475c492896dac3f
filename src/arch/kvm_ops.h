// How KVM shows a vCPU's registers. A port fills this in only when it is built for a host that can
// run its guests under KVM. All of it may be called in a signal handler.
#pragma once

#include "arch/arch.h"

typedef struct KvmOps {
    // Asks through the vCPU's descriptor, which only the thread that runs it may do.
    bool (*ask)(int vcpu_fd, CpuState *state);
    // Reads what KVM stored in the vCPU's struct kvm_run as it last returned to QEMU, and has it do
    // so from now on. False until it has. NULL where KVM has no such thing.
    bool (*read_stored)(void *run, CpuState *state);
    void (*stop_storing)(void *run);
    bool monitor_shows_faults; // `info registers` has the registers that tell a crash's cause
} KvmOps;
