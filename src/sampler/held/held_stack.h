// Walks the copied stack of a vCPU that was held, perhaps in the middle of a translated block.
#pragma once

#include "channel/cpu_copy.h"
#include "sampler/collector.h"

typedef struct HeldWalker HeldWalker;

// `exact` says that a vCPU is always held between two instructions, as under KVM. Free the walker
// with g_free().
HeldWalker *held_walker_new(Collector *collector, bool exact);

// `live` is the vCPU's memory as it is by now, from which only code is taken. If the walk wants
// more than was copied, `needs` is told. The stack's frames last until the next call.
Stack held_walker_walk(HeldWalker *walker, const CpuCopy *copy, Memory *live, CopyNeeds *needs);
