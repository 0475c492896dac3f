// The vCPUs of a gdbstub, and the packets that read their state.
#pragma once

#include "qemu/gdb/gdb.h"
#include "qemu/guest.h"

typedef struct GdbCpus GdbCpus;

// Fails with ERROR_UNAVAILABLE if the stub describes another CPU than the guest's.
GdbCpus *gdb_cpus_new(const Guest *guest, GError **error);
void gdb_cpus_free(GdbCpus *cpus);

// Asks the stub which vCPUs there are now, in exchanges of its own.
bool gdb_cpus_list(GdbCpus *cpus, GError **error);
unsigned gdb_cpus_count(const GdbCpus *cpus);

// Queues the packets that read every vCPU.
void gdb_cpus_queue(GdbCpus *cpus);

// Takes in their replies. Call it before any further exchange.
// It may make an exchange of its own.
bool gdb_cpus_parse(GdbCpus *cpus, GError **error);

// What was read of the vCPU at `position` in the list; NULL if it has gone.
const CpuState *gdb_cpus_state(const GdbCpus *cpus, unsigned position, uint32_t *cpu);

// Queues the packet that makes virtual reads use that vCPU, and returns the index of its reply.
unsigned gdb_cpus_queue_select(const GdbCpus *cpus, uint32_t cpu);

// Changes that state as kvm_correct_privilege() does.
void gdb_cpus_correct_privilege(GdbCpus *cpus, unsigned position, Memory *physical);
