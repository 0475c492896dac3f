// Turns what the plugin wrote at one moment into a stack.
#pragma once

#include "sample/channel.h"
#include "sample/collector.h"

// `size` is that of the whole record. `stack->code` must be set, and
// `stack->frames` is filled. False if the record makes no sense.
bool capture_to_stack(const Capture *capture, size_t size, Collector *collector, Stack *stack);
