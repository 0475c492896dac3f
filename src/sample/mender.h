// Walks the stack of a vCPU that kept running. Its pc is that of a block's start, its other
// registers are from anywhere in the block, and its stack is of yet another moment.
#pragma once

#include "sample/collector.h"
#include "sample/glimpse.h"

typedef struct Mender Mender;

Mender *mender_new(Collector *collector);
void mender_free(Mender *mender);

// As collector_add(). The pc is always kept; callers that cannot be established are cut off.
void mender_add(Mender *mender, int64_t time_ns, uint32_t cpu, const Glimpse *glimpse);
