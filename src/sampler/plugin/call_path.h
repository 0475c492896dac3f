// Turns the plugin's numbers for blocks, call paths and threads into stacks.
#pragma once

#include "channel/call_channel.h"
#include "sampler/collector.h"

CallBlock call_path_block(const CallChannel *channel, uint32_t link);

// Begins with one frame. `frames` has room for WALK_MAX_DEPTH + 1.
Stack call_path_begin(Frame *frames, Frame innermost);

// Firmware may jump to a file's entry point from deep in calls and traps of its own, which never
// return. This takes them off a shadow stack, and returns whether there were any.
bool call_path_drop_loader(Collector *collector, Stack *stack);

// Adds the key's callers, and its owner. Returns whether an interrupt may be among the callers.
bool call_path_read(Collector *collector, const CallChannel *channel, const CallKey *key,
                    Stack *stack);
