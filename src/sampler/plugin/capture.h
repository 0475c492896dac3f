// Turns what the plugin wrote at one moment into a stack.
#pragma once

#include "arch/paged.h"
#include "channel/channel.h"
#include "sampler/collector.h"

// `size` is that of the whole record. `now` is the vCPU's memory as it is by now, or NULL.
// `stack->frames` must be set, and is filled. False if the record makes no sense.
bool capture_to_stack(const Capture *capture, size_t size, PagedMemory *now, Collector *collector,
                      Stack *stack);
