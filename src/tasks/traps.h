// Decides which kind of trap each sample is in.
#pragma once

#include "tasks/evidence.h"

typedef enum {
    TRAP_USER, // a program's own code
    TRAP_SYSTEM_CALL,
    TRAP_FAULT,
    TRAP_INTERRUPT,
    TRAP_OTHER,   // in a trap whose kind is not known
    TRAP_KERNEL,  // a kernel's own thread, in no trap
    TRAP_UNKNOWN, // the stack is cut short of any trap
    TRAP_KIND_COUNT,
} TrapKind;

// Fills in a TrapKind for each sample, and for each stack its entry; see Tasks.trap_entries.
void traps_classify(const Profile *profile, const EvidenceTable *evidence, uint8_t *kinds,
                    uint32_t *entries);
