// Finds the samples in which the guest names one task while the vCPU is on another one's stack.
//
// A switch of threads changes the stack, the page table and the guest's own variable one after
// another, so such samples are true. But they say nothing of whose the stack is.
#pragma once

#include "tasks/lives.h"

// A flag for each sample. Free it with g_free().
bool *strays_find(const Profile *profile, const EvidenceTable *evidence, const Lives *lives);
