// Finds the object that QEMU keeps for each vCPU, while the guest runs.
#pragma once

#include "qemu/guest.h"

typedef struct {
    uint32_t index;
    pid_t thread;
    char path[128];  // in QEMU's object tree
    uint64_t anchor; // where the object points to its path
} CpuObject;

// Brings `objects`, an array of CpuObject, in line with QEMU's list. It searches only for vCPUs
// that are new, and sets *added if there were any.
bool cpu_objects_refresh(const Guest *guest, GArray *objects, bool *added, GError **error);
